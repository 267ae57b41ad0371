"""The tailor task: from images and a budget to a fine-tuned, exported sub-network of a pretrained ViT."""
