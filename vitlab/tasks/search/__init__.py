"""The search task."""
