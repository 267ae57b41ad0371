"""The study's runs. A finished one leaves a record in results/runs, and is not repeated while that exists."""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vitlab.runtime.provenance import usable_cores
from vitlab.storage.atomic import write_json

RESULTS = Path(__file__).parent / "results"
IMAGES = "dataset.root=cifar100-subset.tar.gz"
COMMON = (
    "+experiment=calibrate_small",
    IMAGES,
    "calibration.baseline.epochs=2",
    "recipe.epochs=1",
    "recipe.batch_size=64",
    "logger=csv",
)
LAST_EPOCH = "recipe.keep=last"  # true of every record, so none states it
PRECISION = "trainer.precision="


class Record(NamedTuple):
    overrides: list[str]
    metrics: dict[str, Any]
    provenance: dict[str, Any]
    right: dict[str, str]  # for each arm, one bit an image, in hexadecimal

    @property
    def precision(self) -> str:
        return self.overrides[-1].removeprefix(PRECISION)

    def is_right(self, arm: str) -> np.ndarray:
        packed = np.frombuffer(bytes.fromhex(self.right[arm]), np.uint8)
        return np.unpackbits(packed, count=self.metrics["n"])


Records = dict[str, Record]


def record_of(folder: Path, overrides: list[str]) -> Record:
    result = json.loads((folder / "result.json").read_text())
    rows = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
    right = {
        arm: np.packbits([row[arm] == row["label"] for row in rows]).tobytes().hex()
        for arm in list(rows[0])[2:]
    }
    return Record(overrides, result["metrics"], result["provenance"], right)


def launch(folder: Path, overrides: Sequence[str], at_once: int = 1) -> None:
    threads = {"OMP_NUM_THREADS": str(max(1, usable_cores() // at_once))}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.log").open("a") as log:
        command = [sys.executable, "-m", "vitlab", *overrides, f"hydra.run.dir={folder}"]
        subprocess.run(command, env=threads | os.environ, stdout=log, check=True)


def recorded(pattern: str) -> Records:
    paths = sorted((RESULTS / "runs").glob(f"{pattern}.json"))
    return {path.stem: Record(**json.loads(path.read_text())) for path in paths}


def run_all(root: Path, precision: str, runs: Mapping[str, Sequence[str]], at_once: int) -> Records:
    """Runs share the arms that they have in common, and each continues where it stopped. A record stands
    whatever its precision, which suits the processor and is no setting of the study."""

    def run(name: str) -> Record:
        overrides, record = [*COMMON, *runs[name]], recorded(name).get(name)
        if record and record.overrides == [*overrides, PRECISION + record.precision]:
            return record
        overrides.append(PRECISION + precision)
        command = [*overrides, LAST_EPOCH, f"calibration.reuse={root / 'shared'}"]
        launch(root / name, command, min(at_once, len(runs)))
        record = record_of(root / name, overrides)
        write_json(RESULTS / "runs" / f"{name}.json", record._asdict())
        print(f"{name} is done", flush=True)
        return record

    with ThreadPoolExecutor(at_once) as pool:
        return dict(zip(runs, pool.map(run, runs), strict=True))
