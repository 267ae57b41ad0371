"""The ways in which image sets are published. Each one is read into the same list of samples."""
