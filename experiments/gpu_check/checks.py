"""A command on the device against the same command on the CPU."""

import csv
import json
import math
import os
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from experiments.gpu_check.commands import COMMANDS
from experiments.gpu_check.running import device_context, run_command, watched_steps
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import first_line

PHOTOS = {"train": 48, "val": 12, "test": 24}


class Check(NamedTuple):
    what: str
    findings: Sequence[str] = ()
    faults: Sequence[str] = ()

    def __str__(self) -> str:
        return (
            f"{'FAILED' if self.faults else 'ok':<7}{self.what}: {'; '.join([*self.findings, *self.faults])}"
        )


def compared(what: str, on_cpu: Mapping[Any, float], on_device: Mapping[Any, float], limit: float) -> Check:
    """Return the largest difference, as a share of the CPU's largest value."""
    if not on_cpu or on_cpu.keys() != on_device.keys():
        return Check(what, faults=[f"the results have other rows ({len(on_device)} against {len(on_cpu)})"])
    gaps = [abs(on_device[key] - value) for key, value in on_cpu.items()]
    if not all(map(math.isfinite, gaps)):
        return Check(what, faults=["a result is not finite"])
    error = max(gaps) / (max(map(abs, on_cpu.values())) or 1)
    return Check(what, [f"{error:.0e} from the CPU's"], [f"over {limit:g}"] if error > limit else [])


def read_values(folder: Path, reads: str) -> dict[str, float]:
    """Return the numbers that a `Command` names."""
    if ":" not in reads:
        return {reads: json.loads((folder / "result.json").read_text(encoding="utf-8"))["metrics"][reads]}
    name, key, column = reads.split(":")
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return {row[key]: float(row[column]) for row in csv.DictReader(file) if row[column]}


class Checker:
    """Runs commands below `folder`, on the CPU and on `device`: cuda, simulated or cpu."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, device
        self.accelerator = "cpu" if device == "cpu" else "cuda"
        self._cpu_seconds: dict[str, float] = {}
        (folder / "data").mkdir(exist_ok=True)
        for split, count in PHOTOS.items():
            shapes = open_split(Source("shapes"), split, 0)
            for index in range(count):
                place = folder / "photos" / split / shapes.classes[shapes.labels[index]]
                place.mkdir(parents=True, exist_ok=True)
                shapes.image(index).save(place / f"{index}.png")

    def __getitem__(self, name: str) -> Path:
        """Return the folder of the images, or of a command's run on the CPU, which is made once."""
        if name in COMMANDS and name not in self._cpu_seconds:
            self._cpu_seconds[name] = self._run(self.arguments(COMMANDS[name].keys), "cpu", name)
        return self.folder / name

    def arguments(self, keys: str) -> list[str]:
        return [*(key.format_map(self) for key in keys.split()), "logger=none"]

    def compared(self, name: str) -> Check:
        command, own = COMMANDS[name], f"{name}-{self.device}"
        try:
            expected, arguments = read_values(self[name], command.reads), self.arguments(command.keys)
            with device_context(self.device), watched_steps() as waits:
                seconds = self._run(arguments, self.accelerator, own)
            check = compared(name, expected, read_values(self.folder / own, command.reads), command.limit)
        except Exception as error:  # the other commands still have something to tell
            return crashed(name, error)
        findings = [*check.findings, f"{seconds:.1f} s, and {self._cpu_seconds[name]:.1f} s on the CPU"]
        faults = [*check.faults]
        if self.device != "cpu":
            said = (self.folder / own / "run.log").read_text(encoding="utf-8")
            faults += ["it ran on the CPU"] if command.uses_device and "Device: GPU" not in said else []
            faults += [f"a training step waits at {place}" for place in dict.fromkeys(waits.places)]
            if command.trains:
                findings.append(f"{len(waits.places)} waits in {waits.passes} training passes")
                faults += [] if waits.passes else ["no training pass was watched"]
        return Check(name, findings, faults)

    def timed(self, what: str, keys: str, reads: str) -> Check:
        name = f"timed{len(list(self.folder.glob('timed*')))}"
        try:
            arguments = self.arguments(keys)
            with device_context(self.device):
                self._run(arguments, self.accelerator, name)
            *_, seconds = read_values(self.folder / name, reads).values()
        except Exception as error:
            return crashed(what, error)
        return Check(what, [f"{seconds:.2f} s"])

    def _run(self, arguments: Sequence[str], accelerator: str, name: str) -> float:
        began = time.perf_counter()
        # The user's tables would make some commands large, and cached scores would leave nothing to check.
        cache = self.folder / ("reference-cache" if name in COMMANDS else "cache")
        places = {"VITLAB_DATA": str(self.folder / "data"), "VITLAB_CACHE": str(cache)}
        with mock.patch.dict(os.environ, places, VITLAB_DOWNLOAD="0"):
            own = [f"trainer.accelerator={accelerator}", f"hydra.run.dir={self.folder / name}"]
            run_command([*arguments, *own])
        return time.perf_counter() - began


def crashed(what: str, error: Exception) -> Check:
    traceback.print_exception(error)
    return Check(what, faults=[f"{type(error).__name__}: {first_line(error)}"])
