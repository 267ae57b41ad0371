"""Rank and search Vision Transformers without training them."""

__version__ = "0.1.0"
