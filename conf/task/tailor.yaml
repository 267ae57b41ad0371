name: tailor
