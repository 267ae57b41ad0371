"""The feature-proxy paper's tables, beside our own figures."""
