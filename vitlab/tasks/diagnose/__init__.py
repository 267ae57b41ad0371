"""The diagnose task."""
