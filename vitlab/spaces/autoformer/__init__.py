"""AutoFormer, and the variant with the same genes that ViT-Bench-101 trained."""
