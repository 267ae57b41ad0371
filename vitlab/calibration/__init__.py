"""Two-stage calibration of a trained ViT: token feedback, then relevance masks on dimensions."""
