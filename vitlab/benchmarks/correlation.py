"""How well a column of scores orders a column of accuracies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

FEWEST_ROWS = 3  # two rows always correlate perfectly


class Correlation(NamedTuple):
    """Signed rank correlations. None means undefined: a constant column, or too few rows."""

    spearman: float | None
    kendall: float | None  # τ-b


def correlate(scores: ArrayLike, accuracies: ArrayLike) -> Correlation:
    """Return the rank correlations over the rows whose score is finite."""
    x, y = np.asarray(scores, dtype=float), np.asarray(accuracies, dtype=float)
    x, y = x[np.isfinite(x)], y[np.isfinite(x)]
    if len(x) < FEWEST_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        return Correlation(None, None)
    return Correlation(float(stats.spearmanr(x, y).statistic), float(stats.kendalltau(x, y).statistic))
