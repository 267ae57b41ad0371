"""A search under a Lightning Trainer."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torch import nn

from vitlab.models.gathering import gathered
from vitlab.proxies.scorer import PartScorer
from vitlab.search.archive import Archive
from vitlab.search.checkpoint import load_search, save_search
from vitlab.search.strategies import Strategy
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params

Score = Callable[[Sequence[Architecture], torch.device], Sequence[float]]
SAVE_INTERVAL = 0.5  # seconds; generations that take less are not each worth a file
WORK_PER_SAVE = 10  # a long history is slow to write, and so is written less often


class SearchModule(LightningModule):
    """`Trainer(max_epochs=1).fit(module)` runs `strategy`, a generation a step.

    It ends after `evaluations` architectures, or earlier if the strategy finds no new one. The first
    process proposes each generation, and all share its scoring. With `checkpoint`, the state is kept
    in that file and a new module continues from it.
    """

    def __init__(
        self,
        strategy: Strategy,
        score: Score,
        evaluations: int,
        *,
        seed: int = 0,
        checkpoint: Path | None = None,
    ) -> None:
        super().__init__()
        self.strategy, self.score, self.evaluations, self.checkpoint = (
            strategy,
            score,
            evaluations,
            checkpoint,
        )
        self.archive, self.rng = Archive(), Random(seed)
        self.search_seconds = 0.0
        self.automatic_optimization = False
        self._unused = nn.Parameter(torch.zeros(()))  # DDP refuses a module without parameters
        self._save_at = -math.inf

    @property
    def best(self) -> Architecture:
        return self.archive.best(1)[0].arch

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.archive), self.evaluations

    def configure_optimizers(self) -> None:
        return None

    def train_dataloader(self) -> Iterator[int]:
        return count()

    def on_train_start(self) -> None:
        if self.trainer.is_global_zero and self.checkpoint and self.checkpoint.exists():
            self.archive, self.rng, self.search_seconds = load_search(self.checkpoint)
        self.archive = Archive(self.trainer.strategy.broadcast(self.archive.trials))

    def training_step(self, _: Any) -> None:
        start, remaining = time.perf_counter(), self.evaluations - len(self.archive)
        proposes = self.trainer.is_global_zero and remaining > 0
        archs = self.trainer.strategy.broadcast(
            self.strategy.ask(self.archive, self.rng)[:remaining] if proposes else []
        )
        if archs:
            if isinstance(self.score, PartScorer) and self.score.is_relative:
                parts = self._shared_out(self.score.parts, archs)
                self.archive = self.archive.with_ranked_generation(archs, parts, self.score.combine)
            else:
                self.archive.add_generation(archs, self._shared_out(self.score, archs))
            self._log_generation([trial.score for trial in self.archive.trials[-len(archs) :]])
        self.search_seconds += time.perf_counter() - start
        self.trainer.should_stop = not archs or len(archs) == remaining
        is_due = self.trainer.should_stop or time.perf_counter() >= self._save_at
        if self.checkpoint and self.trainer.is_global_zero and is_due:
            before = time.perf_counter()
            save_search(self.checkpoint, self.archive, self.rng, self.search_seconds)
            now = time.perf_counter()
            self._save_at = now + max(SAVE_INTERVAL, WORK_PER_SAVE * (now - before))

    def _shared_out(self, measure: Callable[..., Sequence[Any]], archs: list[Architecture]) -> list[Any]:
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        ordered = sorted(
            archs, key=lambda arch: getattr(arch, "shapes", arch.text)
        )  # neighbours share prefixes
        own = ordered[len(archs) * rank // processes : len(archs) * (rank + 1) // processes]
        found = dict(zip(own, measure(own, self.device) if own else (), strict=True))
        scores = {arch: score for shard in gathered(found, self.trainer) for arch, score in shard.items()}
        return [scores[arch] for arch in archs]

    def _log_generation(self, scores: Sequence[float]) -> None:
        (best,), generation = self.archive.best(1), self.archive.generations - 1
        finite = [score for score in scores if math.isfinite(score)]
        metrics = {
            "search/generation": generation,
            "search/evaluations": len(self.archive),
            "search/best_score": best.score,
            "search/best_params": count_params(best.arch),
            "search/mean_score": fmean(finite) if finite else math.nan,
        }
        for logger in self.loggers:  # self.log would round to float32, and skip most generations
            logger.log_metrics(metrics, step=generation)
