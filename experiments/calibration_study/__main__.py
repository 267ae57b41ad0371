"""Chooses settings on validation images, runs each seed on the test images, and rewrites the tables in
results/. Run it again to continue, or delete results/runs to start afresh."""

import argparse
from pathlib import Path

from experiments.calibration_study.choices import overrides, tune
from experiments.calibration_study.oracle import sweep_oracle
from experiments.calibration_study.runs import RESULTS, recorded, run_all
from experiments.calibration_study.tables import difference_table, seed_table, trial_table
from experiments.publishing import publish

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--folder", type=Path, default=Path("outputs/calibration_study"), help="for the runs")
parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
parser.add_argument("--precision", default="32-true", help="bf16-mixed is faster on processors that have it")
arguments = parser.parse_args()
root = arguments.folder.resolve()

trials, changes = tune(root, arguments.precision)
publish(RESULTS / "trials.csv", trial_table(trials), 2)
print(f"Changes kept: {', '.join(changes) or 'none'}", flush=True)
for seed in arguments.seeds:
    run_all(root, arguments.precision, {f"seed_{seed}": (f"seed={seed}", *overrides(changes))}, 1)
if seeds := recorded("seed_*"):
    publish(RESULTS / "seeds.csv", seed_table(seeds), 2)
    publish(RESULTS / "differences.csv", difference_table(seeds), 2)
if 0 in arguments.seeds:
    sweep_oracle(root)
