"""The evolutionary search, as a LightningModule."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count, takewhile
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torch import nn

from vitlab.models.arithmetic import with_float64
from vitlab.models.gathering import gathered
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.proxies.scorer import PartScorer
from vitlab.search.archive import Archive
from vitlab.search.checkpoint import search_record, search_state
from vitlab.search.strategies import Strategy
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params
from vitlab.storage.steps import Steps

Score = Callable[[Sequence[Architecture], torch.device], Sequence[float]]
SAVE_INTERVAL = 0.5  # seconds; generations that take less are not each worth a file
WORK_PER_SAVE = 10  # a long history is slow to write, and so is written less often


class SearchModule(LightningModule):
    """Evolves architectures under `Trainer.fit`, one generation in each training step.

    `strategy` breeds a generation from the `archive` of all that have been scored. The search ends after
    `evaluations` architectures, after the generation that uses up `seconds`, when the strategy finds no new
    architecture, or when the Trainer stops. With `checkpoint`, a new module continues from that file.

    The whole search is one epoch. For callbacks that act between epochs, such as `EarlyStopping`, give
    `generations_per_epoch=1` and `Trainer(max_epochs=-1)`.
    """

    def __init__(
        self,
        strategy: Strategy,
        score: Score,
        evaluations: int,
        *,
        seed: int = 0,
        seconds: float = math.inf,
        generations_per_epoch: int | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        super().__init__()
        self.strategy, self.score, self.checkpoint = strategy, score, checkpoint
        self.evaluations, self.seconds = evaluations, seconds
        self.generations_per_epoch = generations_per_epoch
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

    def training_step(self, _: Any) -> None:
        """Run one generation: breed it from the archive, score it, and add it to the archive."""
        start = time.perf_counter()
        children = self._steps.from_first(self.breed)
        if children:
            self.evaluate(children)
            self.optimizers().step()  # type: ignore[union-attr]  # so that Lightning counts the step
        self.search_seconds += time.perf_counter() - start
        if self.archive:
            self._log_last_generation(is_new=bool(children))
        self.trainer.should_stop |= not children or len(self.archive) >= self.evaluations
        if time.perf_counter() >= self._save_at:
            self._save()

    def breed(self) -> list[Architecture]:
        """Return the next generation, or none once the search is over. Only the first process breeds."""
        remaining = self.evaluations - len(self.archive)
        if remaining <= 0 or (self.archive and self.search_seconds >= self.seconds):
            return []
        return self.strategy.ask(self.archive, self.rng)[:remaining]

    def evaluate(self, children: list[Architecture]) -> None:
        """Score a generation, with a share for each process, and add it to the archive."""
        if isinstance(self.score, PartScorer) and self.score.is_relative:
            parts = self._shared_out(self.score.parts, children)
            self.archive = self.archive.with_ranked_generation(children, parts, self.score.combine)
        else:
            self.archive.add_generation(children, self._shared_out(self.score, children))

    def configure_optimizers(self) -> None:
        return None

    def train_dataloader(self) -> Iterable[int]:
        return range(self.generations_per_epoch) if self.generations_per_epoch else count()

    def on_train_start(self) -> None:
        if self.checkpoint and (saved := self._steps.read(self.checkpoint.name, search_state)):
            self._restore(*saved)

    def on_train_end(self) -> None:
        self._save()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["search"] = search_record(self.archive, self.rng, self.search_seconds)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._restore(*search_state(checkpoint["search"]))

    def _restore(self, archive: Archive, rng: Random, seconds: float) -> None:
        if isinstance(score := self.score, RecommendedScorer):
            # They cost nothing, and those that another release stored may be on another scale.
            archive = archive.with_parts(score.parts([trial.arch for trial in archive.trials]), score.combine)
        self.archive, self.rng, self.search_seconds = archive, rng, seconds

    @property
    def _steps(self) -> Steps:
        folder = self.checkpoint.parent if self.checkpoint else Path()
        return Steps(folder, self.trainer.is_global_zero, self.trainer.strategy.broadcast)

    def _save(self) -> None:
        if self.checkpoint and self.trainer.is_global_zero:
            before = time.perf_counter()
            self._steps.write(
                self.checkpoint.name, search_record(self.archive, self.rng, self.search_seconds)
            )
            now = time.perf_counter()
            self._save_at = now + max(SAVE_INTERVAL, WORK_PER_SAVE * (now - before))

    def _shared_out(self, measure: Callable[..., Sequence[Any]], archs: list[Architecture]) -> list[Any]:
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        ordered = sorted(
            archs, key=lambda arch: getattr(arch, "shapes", arch.text)
        )  # neighbours share prefixes
        own = ordered[len(archs) * rank // processes : len(archs) * (rank + 1) // processes]
        found = dict(zip(own, measure(own, with_float64(self.device)) if own else (), strict=True))
        scores = {arch: score for shard in gathered(found, self.trainer) for arch, score in shard.items()}
        return [scores[arch] for arch in archs]

    def _log_last_generation(self, is_new: bool) -> None:
        (best,), generation = self.archive.best(1), self.archive.generations - 1
        latest = takewhile(lambda trial: trial.generation == generation, reversed(self.archive.trials))
        finite = [trial.score for trial in latest if math.isfinite(trial.score)]
        metrics = {
            "search/generation": generation,
            "search/evaluations": len(self.archive),
            "search/best_score": best.score,
            "search/best_params": count_params(best.arch),
            "search/mean_score": fmean(finite) if finite else math.nan,
        }
        self.log_dict({name: float(value) for name, value in metrics.items()}, logger=False, batch_size=1)
        for logger in self.loggers if is_new else ():  # through self.log they would be rounded to float32
            logger.log_metrics(metrics, step=generation)
