"""vitlab's own label-free score: the rank of a network's capacity, plus that of its size.

Among networks of like size, capacity decides. The more their sizes vary, the more size does.
`python -m experiments.rankers constants` chooses the form and its constants.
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

    Block l, counted from 1, adds l·(M + A) to the capacity, for MLP width M and attention width A.
    """

    counted_blocks: int = 13  # later ones add only to the size
    even_spread: float = 0.2  # the deviation of log size at which both ranks weigh the same

    def __str__(self) -> str:
        return "the recommended score"

    def capacities(self, blocks: BlockArrays) -> np.ndarray:
        channels = blocks.of(lambda shape: shape.hidden + shape.attention)[:, : self.counted_blocks]
        return channels @ np.arange(1, channels.shape[1] + 1)

    def scores(self, capacities: np.ndarray, log_sizes: np.ndarray) -> np.ndarray:
        """Return the scores, which are above 0 and at most 1."""
        from scipy.stats import rankdata  # slow to import, and checking a config needs this module

        weight = (np.sort(log_sizes).std() / self.even_spread) ** 2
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
