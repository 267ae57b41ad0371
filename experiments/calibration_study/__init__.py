"""Calibration against its rivals: three of the paper's backbones, two data sets and three seeds."""
