"""Run a command, and print its seconds and peak bytes.

On Linux a process starts with its parent's peak memory, so the parent has to be as small as this one.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak)
sys.exit(status)
