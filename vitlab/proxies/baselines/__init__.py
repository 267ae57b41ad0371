"""The proxies that the feature proxies are compared with, and the way to add another."""
