"""The run folder, launching and experiment tracking."""
