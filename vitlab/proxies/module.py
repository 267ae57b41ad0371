"""Scoring a list of architectures under a Lightning Trainer."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from lightning import LightningModule

from vitlab.models.arithmetic import with_float64
from vitlab.models.gathering import gathered
from vitlab.proxies.ranking import Found, Ranking
from vitlab.proxies.scorer import Scorer
from vitlab.spaces.architecture import Architecture


class ProxyModule(LightningModule, Ranking):
    """`trainer.predict(module)` scores `archs`, a chunk a step, with the chunks dealt over the processes.

    Afterwards every process has the results of a `Ranking`. `trainer.test(module)` does the same and also
    logs a summary, which Lightning does not allow in `predict`.
    """

    def __init__(self, scorer: Scorer, archs: Iterable[Architecture]) -> None:
        LightningModule.__init__(self)
        Ranking.__init__(self, scorer, archs)
        self.progress = (0, 0)  # architectures done, and to do
        self._cached: Found = {}
        self._own_total = 0

    def predict_dataloader(self) -> "_Chunks":
        trainer, device = self.trainer, with_float64(self.trainer.strategy.root_device)
        # One process decides, since others may see another cache or core count.
        plan = self._plan(device, trainer.world_size) if trainer.is_global_zero else ({}, [])
        self._cached, chunks = trainer.strategy.broadcast(plan)
        own = chunks[trainer.global_rank :: trainer.world_size]
        self._computed, self.scoring_seconds, self._own_total = {}, 0.0, sum(map(len, own))
        self.progress = (0, sum(map(len, chunks)))
        # A process without work still takes one empty step, so that it joins the gather.
        return _Chunks(own or [[]])

    def predict_step(self, chunk: "_Chunk") -> None:
        if chunk.archs:
            self._measure(chunk.archs, with_float64(self.device))
            # The processes have like shares, so each can estimate the whole without waiting for the others.
            self.progress = (self.progress[1] * len(self._computed) // self._own_total, self.progress[1])

    def on_predict_epoch_end(self) -> None:
        self._conclude(self._cached, gathered((self._computed, self.scoring_seconds), self.trainer))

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
