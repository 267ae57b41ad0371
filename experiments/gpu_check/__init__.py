"""`make gpu-check`: every task and every proxy on a GPU against the CPU, and some timings at full size."""
