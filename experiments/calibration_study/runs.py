"""The study's runs. A finished one leaves a record in results/runs, and is not repeated while that stands."""

import csv
import json
import multiprocessing
import runpy
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from experiments.calibration_study.images import Draw, images_of
from vitlab.storage.atomic import write_json

RESULTS = Path(__file__).parent / "results"
COMMON = (
    "+experiment=calibrate_small",
    "backbone.img_size=48",
    "trainer.precision=bf16-mixed",
    "logger=none",
)


class Record(NamedTuple):
    keys: list[str]
    images: list[Any]  # the draw and its seed
    shipped: str
    validation: dict[str, float]  # each arm's top-1
    costs: dict[str, float]  # of inference, where an arm has feedback
    count: int
    right: dict[str, str]  # for each arm, one bit an image of the verdict, in hexadecimal
    provenance: dict[str, Any]

    def is_right(self, arm: str) -> torch.Tensor:
        packed = np.frombuffer(bytes.fromhex(self.right[arm]), np.uint8)
        return torch.from_numpy(np.unpackbits(packed, count=self.count)).bool()

    def top1(self, arm: str) -> float:
        return 100 * int(self.is_right(arm).sum()) / self.count


def record_of(folder: Path, keys: list[str], images: list[Any]) -> Record:
    result = json.loads((folder / "result.json").read_text())
    rows = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
    arms, metrics = list(rows[0])[2:], result["metrics"]
    return Record(
        keys,
        images,
        result["details"]["arm"],
        {arm: metrics[f"val_top1/{arm}"] for arm in arms},
        {arm: cost for arm in arms if (cost := metrics.get(f"inference_cost/{arm}", 1)) != 1},
        len(rows),
        {arm: np.packbits([row[arm] == row["label"] for row in rows]).tobytes().hex() for arm in arms},
        {key: result["provenance"][key] for key in ("versions", "hardware")},
    )


def _command(arguments: list[str], log: Path) -> None:
    torch.set_float32_matmul_precision("medium")  # evaluation and relevance then multiply in bfloat16 too
    sys.argv = ["vitlab", *arguments]
    with log.open("a", buffering=1) as file, redirect_stdout(file):
        runpy.run_module("vitlab", run_name="__main__")


def launch(folder: Path, arguments: Sequence[str]) -> None:
    """Run vitlab in a fork of a process that has imported it, which saves seconds a run."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    context, log = multiprocessing.get_context("forkserver"), folder.with_name(f"{folder.name}.log")
    context.set_forkserver_preload(["vitlab.tasks.calibrate.task"])
    process = context.Process(target=_command, args=([*arguments, f"hydra.run.dir={folder}"], log))
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{folder.name} failed; see {log}")


@dataclass(frozen=True)
class Runs:
    work: Path
    records: Path = RESULTS / "runs"

    def record(self, name: str, draw: Draw, seed: str, keys: Sequence[str], shares: bool = False) -> Record:
        """Return a run's record. Without one the run starts, or continues where it stopped."""
        path, folder, keys, images = (
            self.records / f"{name}.json",
            self.work / name,
            [*COMMON, *keys],
            [*draw, seed],
        )
        if path.is_file() and (record := Record(**json.loads(path.read_text())))[:2] == (keys, images):
            return record
        reuse = [f"calibration.reuse={self.work / 'shared'}"] if shares else []
        launch(folder, [*keys, f"dataset.root={images_of(draw, seed)}", *reuse])
        write_json(path, (record := record_of(folder, keys, images))._asdict())
        shutil.rmtree(folder)  # its models take a gigabyte or more
        print(f"{name} is done", flush=True)
        return record
