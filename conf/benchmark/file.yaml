# Your own accuracy table.
name: file
path: ???
target: null  # the column of accuracies; null: the format's default
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
