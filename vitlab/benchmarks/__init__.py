"""Accuracy tables, and how well a score agrees with them."""
