"""Typed schemas of the Hydra config, and their validation."""
