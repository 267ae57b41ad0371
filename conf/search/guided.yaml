# A predictor chooses what to measure next. For fitness that is costly.
defaults:
  - evolution
  - _self_

name: guided
evaluations: 30
fitness: auto  # the first that is named of: sheet, accuracy (checkpoint=), table (benchmark=); else proxy
sheet: null  # a CSV file in which you enter measurements by hand
batch: null  # architectures proposed at a time; null: 5 for a sheet, else 1
pool: 5000  # candidates drawn from the space
