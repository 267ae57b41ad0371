split: auto  # test where there is one, else val; or train, val, test
batch_size: 64  # on each device
