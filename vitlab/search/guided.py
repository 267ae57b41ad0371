"""A search for fitness that is costly to measure: a predictor chooses what to measure next."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from vitlab.benchmarks.predictor import FEWEST_LABELS, Posterior, Predictor
from vitlab.search.archive import Archive
from vitlab.search.genetics import Genetics
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import MutationRates

OPTIMISM = 1.0  # posterior deviations added to a candidate's mean
PARENTS, MUTANTS = 5, 300


class GuidedSearch:
    """Draws from `pool` at random until there is an order to learn, then by the upper confidence bound.

    With `genetics`, mutants of the best so far join the pool, so that the search can leave it.
    """

    def __init__(
        self,
        pool: Sequence[Architecture],
        model: Callable[[Sequence[Architecture]], Predictor],
        *,
        batch: int = 1,
        genetics: Genetics | None = None,
    ) -> None:
        self.pool, self.batch, self.genetics = pool, batch, genetics
        self._model = lru_cache(1)(model)

    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        measured = {trial.arch: trial.rounded for trial in archive.trials}
        return self.propose(measured, (), max(self.batch, FEWEST_LABELS - len(measured)), rng)

    def propose(
        self, measured: Mapping[Architecture, float], waiting: Sequence[Architecture], count: int, rng: Random
    ) -> list[Architecture]:
        """Return up to `count` new ones, each chosen as if those before it and `waiting` were measured."""
        labels = {arch: value for arch, value in measured.items() if math.isfinite(value)}
        taken = {*measured, *waiting}
        if len(labels) < FEWEST_LABELS or len(set(labels.values())) == 1:
            untried = [arch for arch in self.pool if arch not in taken]
            return rng.sample(untried, min(count, len(untried)))
        archs = tuple(dict.fromkeys([*self.pool, *measured, *waiting, *self._mutants(labels, rng)]))
        rows = {arch: row for row, arch in enumerate(archs)}
        posterior = self._model(archs).fit([rows[arch] for arch in labels], list(labels.values()))
        for arch in waiting:
            posterior = posterior.awaiting(rows[arch])
        is_open = np.array([arch not in taken for arch in archs])
        return [archs[row] for row in _most_promising(posterior, is_open, count)]

    def _mutants(self, labels: Mapping[Architecture, float], rng: Random) -> list[Architecture]:
        if self.genetics is None:
            return []
        parents = sorted(labels, key=labels.__getitem__)[-PARENTS:]
        children = (self.genetics.mutate(rng.choice(parents), MutationRates(), rng) for _ in range(MUTANTS))
        return [child for child in children if child is not None]


def _most_promising(posterior: Posterior, is_open: np.ndarray, count: int) -> list[int]:
    chosen: list[int] = []
    while len(chosen) < count and is_open.any():
        bounds = posterior.mean + OPTIMISM * np.sqrt(posterior.variance)
        chosen.append(row := int(np.where(is_open, bounds, -np.inf).argmax()))
        is_open[row], posterior = False, posterior.awaiting(row)
    return chosen


def random_regret(values: Sequence[float], count: int) -> float:
    """Return how far below the best of `values` the best of `count` random ones falls, on average."""
    ordered = np.sort(values)[::-1]
    # The chance that the draw misses all of the first k, for k from 1.
    left = len(ordered) - np.arange(len(ordered) - 1)
    misses = np.cumprod((1 - count / left).clip(0))
    return float(misses @ -np.diff(ordered))
