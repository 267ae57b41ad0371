"""The calibrate task."""
