import subprocess
import sys

import pytest

from experiments.bench.timing import seconds_and_peak_bytes


@pytest.mark.parametrize("size", [0, 10**8])
def test_peak_memory_is_the_commands_own(size):
    _, peak = seconds_and_peak_bytes([sys.executable, "-c", f"print(len(b'x' * {size}))"])
    assert size < peak < size + 5e7


def test_a_failed_command_gives_no_figure():
    with pytest.raises(subprocess.CalledProcessError):
        seconds_and_peak_bytes([sys.executable, "-c", "raise SystemExit(1)"])
