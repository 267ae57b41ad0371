"""Image sources, folder scanning and transforms."""
