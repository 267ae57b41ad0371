import platform
import subprocess
import sys

import pytest

# Large blocks between small ones that live on, held by a cycle, as a finished trainer holds its tensors.
SCRIPT = """
import gc, pathlib
from vitlab.runtime.allocator import hand_back_freed_memory, keep_freed_memory

def resident_pages():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])

keep_freed_memory()
gc.disable()
start, cycle, small = resident_pages(), [], []
for _ in range(100):
    cycle.append(b"x" * 2**20)
    small.append(bytearray(5000))
cycle.append(cycle)
del cycle
held = resident_pages()
hand_back_freed_memory()
print((resident_pages() - start) / (held - start))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_memory_that_a_cycle_held_goes_back_to_the_system():
    assert float(subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout) < 0.2
