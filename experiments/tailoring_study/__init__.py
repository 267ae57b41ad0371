"""Tailoring against its rivals, the probe against fine-tuning, and the axes of the space."""
