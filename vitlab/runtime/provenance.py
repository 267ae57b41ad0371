"""The software and hardware behind a result."""

import os
import platform
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vitlab

_LIBRARIES = ("torch", "lightning", "timm", "numpy", "scipy", "hydra-core")


def versions() -> dict[str, str]:
    own = {"vitlab": vitlab.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_name() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()


def hardware() -> dict[str, Any]:
    torch = sys.modules.get("torch")  # a task that never imported it used no GPU
    gpu = torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None
    return {"system": platform.system(), "cpu": cpu_name(), "cores": usable_cores(), "gpu": gpu}
