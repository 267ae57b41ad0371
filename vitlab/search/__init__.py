"""Searches over a scoring function. Nothing here knows a proxy."""
