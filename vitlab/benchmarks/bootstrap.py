"""Spearman's ρ over resampled rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
FEWEST_RESAMPLED_ROWS = 10  # with fewer, percentile intervals cover far less than they claim


class Interval(NamedTuple):
    """95%. None means undefined."""

    low: float | None
    high: float | None


def resampled_spearman(columns: Sequence[np.ndarray], target: np.ndarray, seed: int) -> np.ndarray:
    """[columns, resamples]: each column's ρ with `target`, all on the same resamples. NaN where undefined.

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


def _centred_ranks(level: np.ndarray, counts: np.ndarray) -> np.ndarray:
    tied = np.bincount(level, counts)
    return (tied.cumsum() - (tied + len(level)) / 2)[level]


def percentile_interval(values: np.ndarray) -> Interval:
    """Over the resamples in which the value is defined."""
    defined = values[np.isfinite(values)]
    return Interval(*np.percentile(defined, [2.5, 97.5]).tolist()) if len(defined) else Interval(None, None)
