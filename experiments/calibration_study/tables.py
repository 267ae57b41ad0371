"""The study's results, as tables."""

from statistics import fmean

import numpy as np
from scipy import stats

from experiments.calibration_study.runs import Records
from vitlab.reports.tables import Table

# Each arm against its control, then the pairs of equal length that show what a gain is owed to.
PAIRS = (
    ("token", "control_1"),
    ("dim", "control_1"),
    ("all", "control_2"),
    ("dim_random", "control_1"),
    ("dim_unmasked", "control_1"),
    ("fold_back", "control_3"),
    ("dim", "dim_random"),
    ("dim", "dim_unmasked"),
)


def trial_table(trials: Records) -> Table:
    rows = []
    for name, record in trials.items():
        stage = name.partition("_")[0]
        keys = "top1/baseline", f"top1/{stage}_control", "top1", "gain", "gain_low", "gain_high"
        rows.append([name, record.precision, *(record.metrics[key] for key in keys)])
    columns = "trial", "precision", "baseline", "control", "arm", "gain", "gain_low", "gain_high"
    return Table("Top-1 on validation images", columns, rows)


def _percent(seeds: Records, arm: str) -> np.ndarray:
    """[seeds, images]: 100 where the arm is right, else 0."""
    return 100.0 * np.stack([record.is_right(arm) for record in seeds.values()])


def seed_table(seeds: Records) -> Table:
    scores = {arm: _percent(seeds, arm).mean(1).tolist() for arm in next(iter(seeds.values())).right}
    columns = "arm", *(f"{name} ({record.precision})" for name, record in seeds.items()), "mean"
    return Table("Top-1 on test images", columns, [[arm, *row, fmean(row)] for arm, row in scores.items()])


def difference_table(seeds: Records) -> Table:
    """95% t intervals: over the images, of each one's mean over seeds; and over the seeds. A gain or a drop
    is one only if both leave out zero."""

    def margin(values: np.ndarray) -> float | None:
        return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None

    rows = []
    for arm, rival in PAIRS:
        change = _percent(seeds, arm) - _percent(seeds, rival)
        points, margins = float(change.mean()), [margin(change.mean(0)), margin(change.mean(1))]
        is_clear = all(width is not None and abs(points) > width for width in margins)
        rows.append(
            [arm, rival, points, *margins, ("gain" if points > 0 else "drop") if is_clear else "unclear"]
        )
    columns = "arm", "against", "points", "margin_over_images", "margin_over_seeds", "verdict"
    return Table("Differences", columns, rows)
