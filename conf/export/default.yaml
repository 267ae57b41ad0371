onnx: true  # false: write only model.safetensors and config.json
