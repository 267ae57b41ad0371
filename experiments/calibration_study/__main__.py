"""Chooses settings on validation images, runs each backbone, data set and seed, and rewrites the tables in
results/. Run it again to continue, or delete results/runs to start afresh."""

import argparse
from itertools import product
from pathlib import Path

from experiments.calibration_study.choices import RIVALS, tune
from experiments.calibration_study.images import DATA_SETS
from experiments.calibration_study.runs import RESULTS, Record, Runs
from experiments.calibration_study.tables import Cells, arm_table, cell_table
from experiments.publishing import publish

BACKBONES, SEEDS = ("vit_tiny", "deit_tiny", "vit_small"), (0, 1, 2)
EVERY_ARM = "calibration=all", f"calibration.extras=[fold_back,{RIVALS}]"


def measured(runs: Runs, settings: list[str]) -> Cells:
    cells: dict[tuple[str, str], list[Record]] = {}
    for seed, backbone, data in product(SEEDS, BACKBONES, DATA_SETS):
        name, keys = (
            f"{backbone}_{data}_{seed}",
            [f"backbone={backbone}", f"seed={seed}", *EVERY_ARM, *settings],
        )
        cells.setdefault((backbone, data), []).append(runs.record(name, DATA_SETS[data], name, keys))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/calibration_study"), help="for the runs")
    runs = Runs(parser.parse_args().folder.resolve())
    settings, trials = tune(runs)
    publish(RESULTS / "trials.csv", trials, 2)
    cells = measured(runs, settings)
    publish(RESULTS / "arms.csv", arm_table(cells), 2)
    publish(RESULTS / "cells.csv", cell_table(cells), 2)


if __name__ == "__main__":
    main()
