"""The candidates that go on from a search. Under a latency limit, each has kept it when it was timed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from statistics import median_low
from typing import Any, cast

from vitlab.errors import VitlabError
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.search.archive import Archive
from vitlab.search.halving import diverse_first
from vitlab.search.strategies import pareto_front
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.tasks.tailor.timing import cheapest

_SHRINKING = (0.95, 0.8, 0.6)  # shares of the limit to aim at, in turn


@dataclass(frozen=True)
class Shortlist:
    """`archive` gains each network that is scored.

    The `earlier` timings only predict, since the machine may have slowed.
    """

    archive: Archive
    space: PretrainedSpace
    stated: Budget  # the limits other than latency
    score: Callable[[PretrainedArch], float]
    time: Callable[[PretrainedArch], float]
    earlier: Mapping[PretrainedArch, float]
    most_ms: float | None = None
    timed_now: dict[PretrainedArch, float] = field(default_factory=dict, init=False)

    def best(self, count: int, has_trials: bool) -> list[PretrainedArch]:
        """Return the best that fit. Trials get unlike kinds, as the probe undervalues what tuning repairs.

        If the very best is too slow, a smaller cut of it competes too: the others are often far behind it.
        """
        if not self._fits(first := self._by_score()[0]):
            self._add_smaller_cut(first)
        ranked = self._by_score()
        fitting = diverse_first(ranked, _kind, self._fits) if has_trials else filter(self._fits, ranked)
        return [*islice(fitting, count)] or [self._last_resort()]

    def along_front(self, count: int) -> list[PretrainedArch]:
        """Return up to `count` points of the front, evenly apart in log cost, the costliest first."""
        front = [cast(PretrainedArch, t.arch) for t in pareto_front(self.archive, count_macs, self._fits)]
        return _evenly_apart(front, count) if front else self.best(1, has_trials=False)

    def _by_score(self) -> list[PretrainedArch]:
        trials = self.archive.best(len(self.archive))
        return [cast(PretrainedArch, trial.arch) for trial in trials if math.isfinite(trial.score)]

    def _predictor(self) -> Callable[[Any], float]:
        """A refit learns which parts take longer, but is slow to learn that everything does."""
        before, refitted = LatencyModel(self.earlier), LatencyModel({**self.earlier, **self.timed_now})
        slowdown = median_low([1, *(ms / before(arch) for arch, ms in self.timed_now.items())])
        return lambda arch: max(refitted(arch), slowdown * before(arch) if slowdown > 1 else 0)

    def _fits(self, arch: Any) -> bool:
        if self.most_ms is None:
            return True
        if arch not in self.timed_now and self._predictor()(arch) <= self.most_ms:
            self.timed_now[arch] = self.time(arch)
        return self.timed_now.get(arch, math.inf) <= self.most_ms

    def _add_smaller_cut(self, arch: PretrainedArch) -> None:
        assert self.most_ms
        for share in _SHRINKING:
            latency = Limit("latency_ms", self._predictor(), most=share * self.most_ms)
            budget = Budget((*self.stated.limits, latency))
            cut = self.space.at_every_cost().repairer(budget).repair(arch, Random(0))
            if cut and self._fits(cut):
                if cut not in self.archive:
                    self.archive.add_generation([cut], [self.score(cut)])
                return

    def _last_resort(self) -> PretrainedArch:
        if not self.stated.admits(smallest := cheapest(self.space)):
            raise VitlabError(f"no architecture with {self.stated} measures within search.max_latency_ms")
        if smallest not in self.archive:
            self.archive.add_generation([smallest], [self.score(smallest)])
        return smallest


def _kind(arch: PretrainedArch) -> tuple[object, ...]:
    return arch.backbone, arch.geometry.img_size, bool(arch.merge), arch.is_narrowed, arch.pooling


def _evenly_apart(front: Sequence[PretrainedArch], count: int) -> list[PretrainedArch]:
    high, low = math.log(front[-1].macs), math.log(front[0].macs)
    wanted = (high - (high - low) * place / max(1, count - 1) for place in range(count))
    return list(
        dict.fromkeys(min(front, key=lambda arch: abs(math.log(arch.macs) - cost)) for cost in wanted)
    )
