"""Checks a latency limit by timing whole networks, since the sum of their parts is only an estimate."""

from collections.abc import Callable
from statistics import median

from vitlab.spaces.architecture import Architecture

MISSES_BEFORE_SCREENING = 10
Milliseconds = Callable[[Architecture], float]


class LatencyCheck:
    """Times each architecture at most once. `measured` holds the results."""

    def __init__(self, limit: float, predict: Milliseconds, measure: Milliseconds) -> None:
        self.limit, self.predict, self._measure = limit, predict, measure
        self.measured: dict[Architecture, float] = {}

    @property
    def too_slow(self) -> list[Architecture]:
        return [arch for arch, milliseconds in self.measured.items() if milliseconds > self.limit]

    def milliseconds(self, arch: Architecture) -> float:
        if arch not in self.measured:
            self.measured[arch] = self._measure(arch)
        return self.measured[arch]

    def keeps_limit(self, arch: Architecture) -> bool:
        """Return whether `arch` measures within the limit.

        Timing thousands would take hours. So after a few misses, an architecture is rejected untimed
        if its prediction, corrected by the median error of those misses, is over the limit.
        """
        misses = self.too_slow
        if arch not in self.measured and len(misses) >= MISSES_BEFORE_SCREENING:
            error = median(self.measured[miss] / self.predict(miss) for miss in misses)
            if error * self.predict(arch) > self.limit:
                return False
        return self.milliseconds(arch) <= self.limit
