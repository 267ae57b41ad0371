"""The pooling-based Vision Transformer (PiT)."""
