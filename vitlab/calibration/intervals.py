"""The difference between two models' accuracies on the same images."""

import math
from statistics import NormalDist
from typing import NamedTuple

from torch import Tensor

_Z = NormalDist().inv_cdf(0.975)


class Difference(NamedTuple):
    """A difference in points of top-1, with a 95% interval."""

    points: float
    low: float
    high: float


def paired_difference(right: Tensor, rival_right: Tensor) -> Difference:
    """Return the difference in accuracy, from bool [images] each, with Bonett and Price's (2012) interval.

    Their interval adds one image to each kind of disagreement. The plain one has no width where two models
    never disagree, however few the images are.
    """
    n, wins, losses = len(right), int((right & ~rival_right).sum()), int((~right & rival_right).sum())
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    margin = _Z * math.sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    low, high = max(-1, won - lost - margin), min(1, won - lost + margin)
    return Difference(100 * (wins - losses) / n, 100 * low, 100 * high)


def verdict(title: str, gain: Difference) -> str:
    interval = f"95% interval {gain.low:+.2f} to {gain.high:+.2f}"
    if not gain.points:
        return f"{title}: no difference ({interval})."
    change = f"{'a gain' if gain.points > 0 else 'a drop'} of {abs(gain.points):.2f} points"
    noise = ", within noise" if gain.low <= 0 <= gain.high else ""
    return f"{title}: {change}{noise} ({interval})."
