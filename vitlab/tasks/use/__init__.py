"""Tasks that use a model as it is, and the Python API."""
