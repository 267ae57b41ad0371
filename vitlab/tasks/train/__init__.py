"""Tasks that train one network."""
