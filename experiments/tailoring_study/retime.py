"""Prints the median milliseconds of an ONNX file, for one image on one thread. It uses no vitlab."""

import statistics
import sys
import timeit

import numpy as np
import onnxruntime

SECONDS = 5

if __name__ == "__main__":
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
    images = np.random.default_rng(1).standard_normal((1, *session.get_inputs()[0].shape[1:]), np.float32)
    timer = timeit.Timer(lambda: session.run(None, {"images": images}))
    calls, seconds = timer.autorange()  # also warms up
    print(1000 * statistics.median(timer.repeat(repeat=round(SECONDS * calls / seconds), number=1)))
