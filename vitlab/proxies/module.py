"""Scoring a list of architectures under a Lightning Trainer."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from lightning import LightningModule

from vitlab.models.gathering import gathered
from vitlab.proxies.scorer import PartScorer, Scorer
from vitlab.spaces.architecture import Architecture


class ProxyModule(LightningModule):
    """`trainer.predict(module)` scores `archs`, a chunk a step, with the chunks dealt over the processes.

    Afterwards every process has `scores`, in the order of `archs`; `from_cache`, how many of them the
    cache served; and `scoring_seconds`, the time spent on the others. Where a score has several
    parts, `parts` has a column for each. `trainer.test(module)` does the same and also logs a summary, which
    Lightning does not allow in `predict`.
    """

    def __init__(self, scorer: Scorer, archs: Iterable[Architecture]) -> None:
        super().__init__()
        self.scorer, self.archs = scorer, list(archs)
        self.scores: list[float] = []
        self.parts: dict[str, list[float | None]] = {}
        self.from_cache = 0
        self.scoring_seconds = 0.0
        self.progress = (0, 0)  # architectures done, and to do
        self._cached: dict[Architecture, Any] = {}
        self._computed: dict[Architecture, Any] = {}
        self._own_total = 0
        scorer.prepare(self.archs)

    def predict_dataloader(self) -> "_Chunks":
        trainer, distinct = self.trainer, list(dict.fromkeys(self.archs))
        chunks: list[list[Architecture]] = []
        # One process decides, since others may see another cache or core count.
        if trainer.is_global_zero and distinct:
            self._cached = dict(self.scorer.cached(distinct, trainer.strategy.root_device))
            pending = [arch for arch in distinct if arch not in self._cached] if self._cached else distinct
            chunks = self.scorer.chunks(pending, trainer.strategy.root_device, trainer.world_size)
        self._cached, chunks = trainer.strategy.broadcast((self._cached, chunks))
        own = chunks[trainer.global_rank :: trainer.world_size]
        self._computed, self.scoring_seconds, self._own_total = {}, 0.0, sum(map(len, own))
        self.progress = (0, sum(map(len, chunks)))
        # A process without work still takes one empty step, so that it joins the gather.
        return _Chunks(own or [[]])

    def predict_step(self, chunk: "_Chunk") -> None:
        if chunk.archs:
            start = time.perf_counter()
            measure = self.scorer.parts if isinstance(self.scorer, PartScorer) else self.scorer
            self._computed.update(zip(chunk.archs, measure(chunk.archs, self.device), strict=True))
            self.scoring_seconds += time.perf_counter() - start
            # The processes have like shares, so each can estimate the whole without waiting for the others.
            self.progress = (self.progress[1] * len(self._computed) // self._own_total, self.progress[1])

    def on_predict_epoch_end(self) -> None:
        shards = gathered((self._computed, self.scoring_seconds), self.trainer)
        known = dict(self._cached)
        for computed, _ in shards:
            known |= computed
        if isinstance(self.scorer, PartScorer):
            names = max(map(tuple, known.values()), key=len, default=())
            self.parts = {name: [known[a].get(name) for a in self.archs] for name in names if len(names) > 1}
            known = dict(zip(known, self.scorer.combine(list(known.values())), strict=True))
        self.scores = [known[arch] for arch in self.archs]
        self.from_cache = sum(arch in self._cached for arch in self.archs) if self._cached else 0
        self.scoring_seconds = max(seconds for _, seconds in shards)

    def test_dataloader(self) -> "_Chunks":
        return self.predict_dataloader()

    def test_step(self, chunk: "_Chunk") -> None:
        self.predict_step(chunk)

    def on_test_epoch_end(self) -> None:
        self.on_predict_epoch_end()
        finite = list(filter(math.isfinite, self.scores)) or [math.nan]
        summary = {"n": len(self.scores), "best_score": max(finite), "mean_score": fmean(finite)}
        summary |= {"from_cache": self.from_cache, "scoring_seconds": self.scoring_seconds}
        self.log_dict({f"proxy/{name}": float(value) for name, value in summary.items()})


class _Chunk:
    """The architectures of one step. It is not a list, which Lightning would search for tensors."""

    def __init__(self, archs: Sequence[Architecture]) -> None:
        self.archs = archs


class _Chunks:
    """One process's chunks. It is not a list, which Lightning would take for several data loaders."""

    def __init__(self, chunks: Sequence[Sequence[Architecture]]) -> None:
        self.chunks = chunks

    def __len__(self) -> int:
        return len(self.chunks)

    def __iter__(self) -> Iterator[_Chunk]:
        return map(_Chunk, self.chunks)
