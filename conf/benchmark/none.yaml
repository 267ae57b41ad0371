# No accuracies: a seeded sample of the space is ranked.
name: none
limit: 1000
min_params: null
max_params: null
