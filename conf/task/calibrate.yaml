name: calibrate
