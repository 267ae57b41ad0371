onnx: true  # false: write only model.safetensors and config.json
pixels: false  # true: the graph normalises for itself, takes uint8 pixels and also gives probabilities
