"""The study's results, as tables."""

from statistics import fmean

import numpy as np
from scipy import stats

from experiments.calibration_study.runs import Records
from vitlab.reports.tables import Table

# Each arm against its control, then the pairs that show what a gain is owed to.
PAIRS = (
    ("token", "control_1"),
    ("dim", "control_1"),
    ("all", "control_2"),
    ("dim_random", "control_1"),
    ("dim_unmasked", "control_1"),
    ("fold_back", "control_3"),
    ("dim", "dim_random"),
    ("dim", "dim_unmasked"),
    ("all", "dim"),
    ("fold_back", "all"),
)


def trial_table(trials: Records) -> Table:
    rows = []
    for name, record in trials.items():
        stage = name.partition("_")[0]
        keys = "top1/baseline", f"top1/{stage}_control", "top1", "gain", "gain_low", "gain_high"
        rows.append([name, *(record.metrics[key] for key in keys)])
    columns = "trial", "baseline", "control", "arm", "gain", "gain_low", "gain_high"
    return Table("Top-1 on validation images", columns, rows)


def _percent(seeds: Records, arm: str) -> np.ndarray:
    """[seeds, images]: 100 where the arm is right, else 0."""
    return 100.0 * np.stack([record.is_right(arm) for record in seeds.values()])


def seed_table(seeds: Records) -> Table:
    scores = {arm: _percent(seeds, arm).mean(1).tolist() for arm in next(iter(seeds.values())).right}
    return Table(
        "Top-1 on test images", ("arm", *seeds, "mean"), [[a, *s, fmean(s)] for a, s in scores.items()]
    )


def difference_table(seeds: Records) -> Table:
    """95% t intervals: over the images, of each one's mean over seeds; and over the seeds."""

    def margin(values: np.ndarray) -> float | None:
        return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None

    rows = []
    for arm, rival in PAIRS:
        change = _percent(seeds, arm) - _percent(seeds, rival)
        rows.append([arm, rival, float(change.mean()), margin(change.mean(0)), margin(change.mean(1))])
    return Table("Differences", ("arm", "against", "points", "margin_over_images", "margin_over_seeds"), rows)
