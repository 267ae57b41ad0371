"""Small C++ kernels for scoring on a CPU. Each is optional, and has an equal in torch."""
