name: collapse
