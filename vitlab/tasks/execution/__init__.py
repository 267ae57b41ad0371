"""Starting jobs and sweeps, and publishing their results."""
