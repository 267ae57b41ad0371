name: supernet_train
