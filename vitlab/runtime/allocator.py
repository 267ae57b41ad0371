"""Keeping the memory that one pass frees for the next pass, and no longer."""

import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names
KEPT_BYTES, LARGEST_KEPT_BLOCK = 2**30, 32 * 2**20  # the second is the most that glibc allows


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the system, which zeroes each page again for the next step.

    It holds for the whole process, so only vitlab's own processes call it. A user's own settings stand.
    """
    is_tuned = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or any(
        f"MALLOC_{name}_THRESHOLD_" in os.environ for name in ("TRIM", "MMAP")
    )
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        library.mallopt(_TRIM_THRESHOLD, KEPT_BYTES)


def hand_back_freed_memory() -> None:
    """Call it between networks, whose tensors fit badly into the gaps that the last one's left."""
    gc.collect()  # a finished trainer is a cycle, which holds its weights and optimiser
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
