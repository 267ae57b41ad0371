name: classify
