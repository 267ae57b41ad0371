"""The parts of a diagnosis's report."""
