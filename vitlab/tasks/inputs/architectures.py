"""What the key `arch` gives: a file, which is then an input of the run, or an architecture itself."""

import os
from pathlib import Path

from vitlab.benchmarks.architecture_files import read_architecture, read_architectures
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture
from vitlab.storage.locations import user_path


def given_arch(source: str, job: Job) -> tuple[Architecture, str]:
    """Return the one architecture, and the name of the form that it had."""
    _recorded_file(source, job)
    return read_architecture(source)


def given_archs(source: str, job: Job) -> list[Architecture]:
    path = _recorded_file(source, job)
    return read_architectures(path) if path else [read_architecture(source)[0]]


def _recorded_file(source: str, job: Job) -> Path | None:
    path = user_path(source)
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a line too long to be a file's name)
        return None
    job.record_input("arch", path)
    return path
