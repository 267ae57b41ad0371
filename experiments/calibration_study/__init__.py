"""Calibration of DINOv2-small on a subset of CIFAR-100."""
