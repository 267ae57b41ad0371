"""Spearman's ρ over resampled rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
FEWEST_RESAMPLED_ROWS = 10  # with fewer, percentile intervals cover far less than they claim


class Interval(NamedTuple):
    """A 95% interval. None means undefined."""

    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """Return 1 or -1 where the interval, as printed to three decimals, excludes zero; else 0."""
        if self.low is None or self.high is None:
            return 0
        return int(round(self.low, 3) > 0) - int(round(self.high, 3) < 0)

    def __str__(self) -> str:
        return "undefined" if self.low is None else f"{self.low:+.3f} to {self.high:+.3f}"


def resampled_spearman(columns: Sequence[np.ndarray], target: np.ndarray, seed: int) -> np.ndarray:
    """Return each column's ρ with `target` on shared resamples, [columns, resamples]; NaN if undefined.

    A resample only changes how often each row counts, so its ranks follow from one sort of the whole.
    `scipy.stats.bootstrap` sorts each one anew, which is several times slower.
    """
    rng, rows = np.random.default_rng(seed), len(target)
    found = np.full((len(columns), RESAMPLES), np.nan)
    if rows < FEWEST_RESAMPLED_ROWS:
        return found
    levels = [np.unique(column, return_inverse=True)[1] for column in (target, *columns)]
    for index in range(RESAMPLES):
        counts = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        ranks = np.stack([_centred_ranks(level, counts) for level in levels])
        weighted = ranks * counts
        spread = np.sqrt((weighted * ranks).sum(1))
        with np.errstate(invalid="ignore"):
            found[:, index] = (weighted[1:] * ranks[0]).sum(1) / (spread[1:] * spread[0])
    return found


def mean_lead_interval(tasks: Iterable[Sequence[Sequence[float]]], seed: int) -> Interval:
    """Return the paired interval of one score's mean ρ over several tasks, minus another's.

    A task is three columns: the two scores and the accuracies. A constant score counts as ρ = 0.
    """
    leads = []
    for task in tasks:
        columns = np.array(task, dtype=float)
        one, other, target = columns[:, np.isfinite(columns).all(0)]
        if len(target) < FEWEST_RESAMPLED_ROWS:
            return Interval(None, None)
        first, second = np.nan_to_num(resampled_spearman([one, other], target, seed))
        leads.append(first - second)
    return percentile_interval(np.mean(leads, 0))


def _centred_ranks(level: np.ndarray, counts: np.ndarray) -> np.ndarray:
    tied = np.bincount(level, counts)
    return (tied.cumsum() - (tied + len(level)) / 2)[level]


def percentile_interval(values: np.ndarray) -> Interval:
    """Return the interval over the resamples in which the value is defined."""
    defined = values[np.isfinite(values)]
    return Interval(*np.percentile(defined, [2.5, 97.5]).tolist()) if len(defined) else Interval(None, None)
