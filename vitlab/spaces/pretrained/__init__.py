"""Sub-networks of pretrained ViTs: their description, costs and search space."""
