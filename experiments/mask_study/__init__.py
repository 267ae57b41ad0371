"""Why do masks help? Trials on the last blocks of DINOv2-small, from cached tokens."""
