"""The recommended score, the predictor and guided search on the published tables."""
