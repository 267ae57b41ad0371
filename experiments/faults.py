"""Stops each long task at random moments, continues it, and compares what it leaves with an undisturbed
run's. `full_disk` needs Linux: from that moment on, no write to a file succeeds."""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import torch

from vitlab.runtime.run_folder import RESULT_FILE

TASKS = {
    "scoring": "+experiment=proxy_micro proxy.num_inputs=8",
    "search": "+experiment=search_micro search.evaluations=1500",
    "training": "+experiment=retrain_micro arch=autoformer:d32:h1-2:r2-2:i32:p8:c10 dataset=shapes "
    "recipe.epochs=6 recipe.warmup_epochs=1 recipe.steps_per_epoch=5",
    "calibration": "+experiment=calibrate_demo calibration.baseline.epochs=2 recipe.epochs=2 "
    "recipe.steps_per_epoch=2 calibration.dim.images=5 evaluate.split=val",
}
Process = subprocess.Popen[str]


def kill(process: Process) -> None:
    process.kill()


def full_disk(process: Process) -> None:
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))


def begun(task: str, folder: Path) -> Process:
    """A run with a cache of its own, once it has claimed its folder."""
    process = subprocess.Popen(
        [sys.executable, "-m", "vitlab", *TASKS[task].split(), "logger=csv", f"hydra.run.dir={folder}"],
        env=os.environ | {"VITLAB_CACHE": f"{folder}.cache"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    while process.poll() is None and not (folder / "run.json").exists():
        time.sleep(0.01)
    return process


def run_to_the_end(task: str, folder: Path) -> float:
    """The seconds from its claim on the folder to its result."""
    process, start = begun(task, folder), time.time()
    if (errors := process.communicate()[1]) or process.returncode:
        sys.exit(f"{task} failed with status {process.returncode}: {errors}")
    return (folder / RESULT_FILE).stat().st_mtime - start


def contents(folder: Path) -> dict[str, Any]:
    """A run's tables and weights, without its timings."""
    found: dict[str, Any] = {}
    for path in folder.glob("*.csv"):
        if path.name != "metrics.csv":
            rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
            found[path.name] = [[_value(row[key]) for key in row if "second" not in key] for row in rows]
    for path in folder.rglob("model.ckpt"):
        state = torch.load(path, weights_only=True)["state_dict"]
        found[str(path.relative_to(folder))] = {name: tensor.tolist() for name, tensor in state.items()}
    return found


class Rounded(float):
    """A score's last digits depend on which architectures share a batch."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and abs(self - other) <= 1e-6 * abs(other)

    __hash__ = float.__hash__


def _value(cell: str) -> Rounded | str:
    try:
        return Rounded(cell)
    except ValueError:
        return cell


def trials(
    task: str, fault: Callable[[Process], None], rng: Random, root: Path
) -> Iterator[tuple[str, bool]]:
    seconds = run_to_the_end(task, root / task)
    undisturbed = contents(root / task)
    while True:
        folder, moment = Path(tempfile.mkdtemp(dir=root)) / "run", rng.uniform(0, seconds)
        process = begun(task, folder)
        time.sleep(moment)
        if process.poll() is None:
            fault(process)
        errors = process.communicate()[1]
        if (folder / RESULT_FILE).exists():
            continue  # the fault came too late to count
        run_to_the_end(task, folder)
        continued = contents(folder)
        problems = [name for name in undisturbed | continued if undisturbed.get(name) != continued.get(name)]
        if fault is full_disk and (process.returncode <= 0 or len(errors.splitlines()) != 1):
            problems.append(f"status {process.returncode} and the message {errors}")
        verdict = f"WRONG: {', '.join(problems)}" if problems else f"the same {len(continued)} files"
        yield f"{task}, stopped at {moment:.1f} of {seconds:.1f} s: {verdict}", not problems


def main() -> None:
    faults = {fault.__name__: fault for fault in (kill, full_disk)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=faults)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--times", type=int, default=5, help="for each task")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, passed = Random(arguments.seed), []
    with tempfile.TemporaryDirectory() as root:
        for task in arguments.tasks:
            own = trials(task, faults[arguments.fault], rng, Path(root))
            for _ in range(arguments.times):
                line, is_same = next(own)
                print(line, flush=True)
                passed.append(is_same)
    print(f"{sum(passed)} of {len(passed)} continued to the undisturbed result.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
