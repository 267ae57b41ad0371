"""Scoring a list of architectures, a chunk at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vitlab.proxies.scorer import PartScorer, Scorer
from vitlab.spaces.architecture import Architecture

if TYPE_CHECKING:
    import torch

Found = Mapping[Architecture, Any]  # a score each; from a `PartScorer`, its parts
Chunks = list[list[Architecture]]


class Ranking:
    """The scores of `archs`. `steps` computes them in one process, and `ProxyModule` under a Trainer.

    Afterwards there are `scores`, in the order of `archs`; `from_cache`, how many of them the cache served;
    and `scoring_seconds`, the time spent on the others. Where a score has several parts, `parts` has a
    column for each.
    """

    def __init__(self, scorer: Scorer, archs: Iterable[Architecture]) -> None:
        self.scorer, self.archs = scorer, list(archs)
        self.scores: list[float] = []
        self.parts: dict[str, list[float | None]] = {}
        self.from_cache = 0
        self.scoring_seconds = 0.0
        self._computed: dict[Architecture, Any] = {}
        scorer.prepare(self.archs)

    def steps(self, device: "torch.device | str") -> Iterator[tuple[int, int]]:
        """Score all of `archs`, and between chunks yield how many are done and how many there are to do."""
        cached, chunks = self._plan(device, shards=1)
        self._computed, self.scoring_seconds, total = {}, 0.0, sum(map(len, chunks))
        yield 0, total
        for chunk in chunks:
            self._measure(chunk, device)
            yield len(self._computed), total
        self._conclude(cached, [(self._computed, self.scoring_seconds)])

    def _plan(self, device: "torch.device | str", shards: int) -> tuple[Found, Chunks]:
        """Return what the cache has, and the other architectures in chunks."""
        if not (distinct := list(dict.fromkeys(self.archs))):
            return {}, []
        cached = dict(self.scorer.cached(distinct, device))
        pending = [arch for arch in distinct if arch not in cached] if cached else distinct
        return cached, self.scorer.chunks(pending, device, shards)  # type: ignore[arg-type]

    def _measure(self, archs: Sequence[Architecture], device: "torch.device | str") -> None:
        start = time.perf_counter()
        measure = self.scorer.parts if isinstance(self.scorer, PartScorer) else self.scorer
        self._computed.update(zip(archs, measure(archs, device), strict=True))
        self.scoring_seconds += time.perf_counter() - start

    def _conclude(self, cached: Found, shards: Sequence[tuple[Found, float]]) -> None:
        """Set the results, from what each process computed and the seconds that it took."""
        known = dict(cached)
        for computed, _ in shards:
            known |= computed
        if isinstance(self.scorer, PartScorer):
            names = max(map(tuple, known.values()), key=len, default=())
            self.parts = {name: [known[a].get(name) for a in self.archs] for name in names if len(names) > 1}
            known = dict(zip(known, self.scorer.combine(list(known.values())), strict=True))
        self.scores = [known[arch] for arch in self.archs]
        self.from_cache = sum(arch in cached for arch in self.archs) if cached else 0
        self.scoring_seconds = max(seconds for _, seconds in shards)
