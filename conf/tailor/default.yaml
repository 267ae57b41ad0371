minutes: 30  # bounds the run, controls aside; null: no bound
epochs: 8  # of the winner's fine-tuning; 0: none, and a ridge head or the backbone's own
runtime: onnx  # where latency is measured and test images are run: onnx (ONNX Runtime on the CPU) or torch
controls: false  # true: also train the rivals, at the same budget; or a list of timm, hand_pick and cnn
shortlist: 4  # candidates that get short fine-tunes
layer_decay: 0.8  # each block's rate as a share of the next one's
distill: auto  # from the best uncut backbone: auto (where validation shows that it pays), true or false
distill_weight: 2  # of the error in the teacher's features
calibrate: false  # true: calibrate the tuned winner, and keep whichever model is best on validation images
int8: true  # also write model.int8.onnx, if it is faster and no worse on validation images
portable: false  # true: search only networks that export.format=timm and =transformers can write
