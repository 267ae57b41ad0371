"""Folders that timm and Transformers load without vitlab."""
