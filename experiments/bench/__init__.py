"""Speed figures, as ratios from one run."""
