labels: 50  # measured rows that each trial is given; the others judge it
trials: 20
sample: null  # also rank this many seeded architectures of the space
min_params: null  # these two bound the sample, and no measurement
max_params: null
use_proxy: false  # add the score of the proxy group, such as proxy=dss, as a feature
