"""Architectures, search spaces, costs and file dialects. Free of torch."""
