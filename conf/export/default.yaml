format: vitlab  # vitlab (safetensors with a config, and ONNX), onnx, torch.export, timm or transformers
onnx: true  # false: format=vitlab writes only model.safetensors and config.json
pixels: false  # true: ONNX or torch.export normalises for itself, takes uint8 pixels and also gives probabilities
classes: null  # names for a model that has none: a list, or a file with one name a line
