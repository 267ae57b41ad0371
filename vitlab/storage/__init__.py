"""Atomic files, checked downloads and the cache. Free of torch."""
