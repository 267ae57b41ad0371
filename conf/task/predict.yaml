name: predict
