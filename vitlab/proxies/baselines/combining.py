"""From each architecture's named parts to its score."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from vitlab.proxies.baselines.catalogue import Combination
from vitlab.proxies.scorer import Parts


def combined(parts: Sequence[Parts], how: Combination) -> list[float]:
    """Return one score for each row: the sum of its parts, of their ranks, or of their log ranks.

    Ranks run from 1 for the least to n, ties averaged, among the rows whose parts are all finite.
    """
    scores = np.full(len(parts), math.nan)
    usable = [row for row, own in enumerate(parts) if all(map(math.isfinite, own.values()))]
    if usable:
        values = np.array([[parts[row][name] for name in parts[usable[0]]] for row in usable], dtype=float)
        if how != "sum":
            values = stats.rankdata(values, axis=0)
        if how == "log_ranks":
            # Sorted, so that the same ranks in another order tie exactly.
            values = np.log(np.sort(values, axis=1) / len(usable))
        scores[usable] = values.sum(1)
    return scores.tolist()
