"""Searches for the architecture that a scoring function rates highest within a budget."""
