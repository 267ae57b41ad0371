"""The mean and interval of each metric, over the jobs of a sweep that differ only in their seed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from vitlab.reports.sweep import HEADLINE_METRICS, SweepJob
from vitlab.reports.tables import Table

_COLUMNS = ("settings", "metric", "seeds", "mean", "95% from", "to")


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean of two or more values, and half the width of Student's 95% interval."""
    from scipy.special import stdtrit  # SciPy is slow to import, and few runs get here

    count = len(values)
    return fmean(values), float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)


def seed_tables(jobs: Sequence[SweepJob]) -> tuple[Table, Table] | None:
    """Return a table with every metric and one with the headline metrics, if any setting had two seeds."""
    common = set.intersection(*(set(job.overrides) for job in jobs))
    values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for job in jobs:
        seed = "".join(item for item in job.overrides if item.lstrip("+").startswith("seed="))
        settings = " ".join(item for item in job.overrides if item not in common and item != seed)
        for name, value in (job.metrics or {}).items():
            if isinstance(value, int | float) and math.isfinite(value):
                values[settings, name][seed] = float(value)
    rows = []
    for (settings, name), by_seed in values.items():
        if len(by_seed) > 1:
            mean, margin = mean_and_margin([*by_seed.values()])
            rows.append((settings, name, len(by_seed), mean, mean - margin, mean + margin))
    if not rows:
        return None
    # An interval over one run's images has no use for an interval of its own.
    shown = {*HEADLINE_METRICS, "top1/baseline"} - {"n", "gain_low", "gain_high"}
    title = "Means over the seeds, with Student's interval"
    return Table(title, _COLUMNS, rows), Table(
        title, _COLUMNS, [row for row in rows if row[1] in shown] or rows
    )
