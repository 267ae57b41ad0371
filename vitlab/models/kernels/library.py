"""Compiling a kernel when a process first needs it, which takes a fraction of a second.

Nothing is kept between runs: a cache may be shared by other users and other processors.
"""

import ctypes
import logging
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

INSTRUCTIONS = {"AVX512": ("-mavx512f", "-mfma"), "AVX2": ("-mavx2", "-mfma")}
OPTIONS = ("-std=c++14", "-O2", "-ffp-contract=fast", "-shared", "-fPIC", "-I", str(Path(__file__).parent))
COMPILE_SECONDS = 60
_one_at_a_time = threading.Lock()
log = logging.getLogger(__name__)


class Library:
    """The functions of one source file. They take pointers and 64-bit integers, and check no bounds."""

    def __init__(self, path: Path) -> None:
        self._functions = ctypes.CDLL(str(path))

    def __call__(self, name: str, *arguments: Tensor | int) -> int:
        """Return the function's result, which means nothing if it is void. Other threads run meanwhile."""
        function = getattr(self._functions, name)
        function.restype = ctypes.c_int64
        return function(
            *(
                ctypes.c_void_p(own.data_ptr()) if isinstance(own, Tensor) else ctypes.c_int64(own)
                for own in arguments
            )
        )


def is_readable(tensor: Tensor) -> bool:
    """Return whether a kernel may stand in for torch on `tensor`."""
    is_plain = type(tensor) is Tensor and tensor.is_cpu and not tensor.requires_grad
    return is_plain and tensor.dtype in (torch.float32, torch.bfloat16)


def compiled(source: Path) -> Library | None:
    """Return the library of `source`, or None where it cannot be compiled or loaded."""
    with _one_at_a_time:
        return _compiled(source, torch.backends.cpu.get_cpu_capability(), os.environ.get("CXX") or "c++")


@cache
def _compiled(source: Path, instructions: str, compiler: str) -> Library | None:
    if sys.platform != "linux" or instructions not in INSTRUCTIONS:
        return None
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.so")
            command = [
                *shlex.split(compiler),
                *OPTIONS,
                *INSTRUCTIONS[instructions],
                str(source),
                "-o",
                str(path),
            ]
            subprocess.run(command, capture_output=True, check=True, timeout=COMPILE_SECONDS)
            return Library(path)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.debug("Torch does the work of %s, which could not be compiled: %s", source.name, error)
        return None
