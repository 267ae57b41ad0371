"""Scoring the sub-networks of pretrained ViTs on the user's images."""
