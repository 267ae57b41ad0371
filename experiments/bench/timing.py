"""Clocks and reference rates that the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple


class Figure(NamedTuple):
    what: str
    value: str
    ratio: str = ""
    target: str = ""


class Run(NamedTuple):
    folder: Path
    metrics: dict[str, Any]
    seconds: float
    peak_bytes: int


def timings(work: Callable[[], object], repeats: int) -> list[float]:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return [once() for _ in range(repeats)]


def typical_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one call to warm up."""
    return median(timings(work, repeats + 1)[1:])


def at_most(value: float, limit: float, unit: str = "") -> str:
    return f"at most {limit:g}{unit}: {'met' if value <= limit else 'MISSED'}"


def at_least(value: float, limit: float) -> str:
    return f"at least {limit:g}: {'met' if value >= limit else 'MISSED'}"


def compared(
    what: str, ours: Callable[[], object], rival: str, theirs: Callable[[], object], limit: float, rounds: int
) -> Figure:
    pairs = [[timings(work, 1)[0] for work in (ours, theirs)] for _ in range(rounds + 1)][1:]
    cost = median(first / second for first, second in pairs)
    seconds = median(first for first, _ in pairs)
    return Figure(what, f"{seconds:.2f} s", f"{cost:.2f} × {rival}", at_most(cost, limit))


def seconds_and_peak_bytes(command: list[str]) -> tuple[float, int]:
    measured = [sys.executable, str(Path(__file__).with_name("measure.py")), *command]
    seconds, peak = subprocess.check_output(measured, env=os.environ | {"WANDB_MODE": "offline"}).split()
    return float(seconds), int(peak)


@contextmanager
def whole_command(*overrides: str, accelerator: str = "cpu", has_cache: bool = True) -> Iterator[Run]:
    """`python -m vitlab` with no cached score, timed from outside. The probe has no cache to turn off."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        command = [sys.executable, "-m", "vitlab", *overrides, f"trainer.accelerator={accelerator}"]
        command += ["proxy.cache=false"] if has_cache else []
        seconds, peak = seconds_and_peak_bytes([*command, f"hydra.run.dir={folder}"])
        yield Run(folder, json.loads((folder / "result.json").read_text())["metrics"], seconds, peak)
