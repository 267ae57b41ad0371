"""Scores a task's architectures, with Lightning only where the job needs a Trainer.

Lightning takes longer to import than torch itself, and than many rankings take.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from vitlab.config.ranking import ProxyConfig
from vitlab.config.running import GENERAL_ARGUMENTS
from vitlab.config.schema import Config
from vitlab.proxies.ranking import Ranking
from vitlab.proxies.scorer import Scorer, UncachedScorer
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.importing import import_large
from vitlab.runtime.job import Job
from vitlab.runtime.progress import Progress
from vitlab.spaces.architecture import Architecture
from vitlab.tasks.inputs.scorers import reads_shapes_only

if TYPE_CHECKING:
    import torch


class Scoring:
    def __init__(self, config: Config, job: Job, proxies: Sequence[ProxyConfig]) -> None:
        """`proxies` are all that the job will score by."""
        accelerator, count = config.trainer.accelerator, config.trainer.devices
        if not all(map(reads_shapes_only, proxies)):
            import_large("torch")
        elif accelerator == "auto" and count == 1:
            accelerator = "cpu"  # a GPU would be idle, and looking for one takes torch
        self._job, self._devices = job, choose_devices(accelerator, count)
        self._has_trainer = bool(self._devices.processes > 1 or config.trainer.given(GENERAL_ARGUMENTS))

    @property
    def accelerator(self) -> str:
        return self._devices.accelerator

    def ranking(self, scorer: Scorer, archs: Sequence[Architecture]) -> Ranking:
        """Return the ranking, still to be run. Architectures that cannot be scored are refused here."""
        if not self._has_trainer:
            return Ranking(scorer, archs)
        return import_large("vitlab.proxies.module").ProxyModule(scorer, archs)

    def run(self, ranking: Ranking, *, shows_progress: bool = True) -> None:
        if self._has_trainer:
            from vitlab.runtime.trainer import ProgressBar, make_trainer

            bars = [ProgressBar("Scoring", "arch")] if shows_progress else []
            make_trainer(self._job, self._devices, bars).predict(ranking, return_predictions=False)  # type: ignore[arg-type]
            return
        self._job.say_device(self._devices.describe())
        with ExitStack() as stack:
            bar = stack.enter_context(closing(Progress("Scoring", "arch")))
            for done, total in ranking.steps(self._enter_device(ranking.scorer, stack)):
                if shows_progress:
                    bar.show(done, total)

    def _enter_device(self, scorer: Scorer, stack: ExitStack) -> "torch.device | str":
        """Return the device, in the state in which `Trainer.predict` would leave it to the scorer."""
        if isinstance(scorer, UncachedScorer):
            return "cpu"
        import torch

        stack.enter_context(torch.inference_mode())
        if (device := self._devices.of_process()).type == "cuda":
            torch.cuda.set_device(device)
        return device
