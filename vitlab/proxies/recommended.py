"""vitlab's own label-free score: the rank of a network's capacity, plus that of its size.

Among networks of like size, capacity decides. The more their sizes vary, the more size does.
`python -m experiments.rankers constants` chooses the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vitlab.proxies.scorer import Parts, UncachedScorer
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.costs import count_params

DEEPEST_CHECKED = 16  # no table that the constants come from has more blocks


@dataclass(frozen=True)
class Recommended:
    """The constants of the recommended score.

    Block l, counted from 1, adds l^lateness / (1 + (l/saturation)^sharpness) times
    (M + attention·A)^channel_power · D^width_power to the capacity.
    """

    channel_power: float = 0.32
    attention: float = 0.99
    width_power: float = 0.26
    lateness: float = 0.55
    saturation: float = 13.0
    sharpness: float = 31.93
    even_spread: float = 0.35  # the deviation of log size at which both ranks weigh the same
    spread_power: float = 2.53

    def __str__(self) -> str:
        return "the recommended score"

    def capacities(self, blocks: BlockArrays) -> np.ndarray:
        place = np.arange(1.0, blocks.present.shape[1] + 1)
        weights = place**self.lateness / (1 + (place / self.saturation) ** self.sharpness)
        worth = blocks.of(
            lambda shape: (
                (shape.hidden + self.attention * shape.attention) ** self.channel_power
                * shape.width**self.width_power
            )
        )
        # Added in order, so that the depth of the others in `blocks` cannot change the rounding.
        return (weights * worth).cumsum(1)[:, -1]

    def scores(self, capacities: np.ndarray, log_sizes: np.ndarray) -> np.ndarray:
        """Return the scores, which are above 0 and at most 1."""
        from scipy.stats import rankdata  # slow to import, and checking a config needs this module

        weight = (np.sort(log_sizes).std() / self.even_spread) ** self.spread_power
        return (rankdata(capacities) + weight * rankdata(log_sizes)) / ((1 + weight) * len(capacities))


class RecommendedScorer(UncachedScorer):
    """Needs no weights, input or seed."""

    is_relative = True

    def __init__(self, proxy: Recommended = Recommended()) -> None:
        self.proxy = proxy

    def __str__(self) -> str:
        return f"{self.proxy}, from shapes alone"

    def parts(self, archs: Sequence[Architecture], device: object = "cpu") -> list[Parts]:
        capacities = self.proxy.capacities(BlockArrays(archs)).tolist() if archs else []
        return [
            {"capacity": capacity, "log_params": math.log(count_params(arch))}
            for arch, capacity in zip(archs, capacities, strict=True)
        ]

    def combine(self, parts: Sequence[Parts]) -> list[float]:
        columns = (np.array([own[name] for own in parts]) for name in ("capacity", "log_params"))
        return self.proxy.scores(*columns).tolist() if parts else []

    def __call__(self, archs: Sequence[Architecture], device: object = "cpu") -> list[float]:
        """Return the score of each architecture. The ranks are those among `archs`."""
        return self.combine(self.parts(archs))
