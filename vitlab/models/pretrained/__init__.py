"""Sub-networks of pretrained ViTs, as plain modules."""
