"""Running a command in this process, and watching its training steps."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, redirect_stdout
from typing import Any
from unittest import mock

import torch
from lightning import Callback, Trainer

from experiments.gpu_check.simulated_gpu import simulated_gpu
from vitlab import cli
from vitlab.calibration.module import CalibratorModule
from vitlab.training.classifier import ClassifierModule


class CommandError(Exception):
    """The command refused its input or ran out of memory, and has said so on standard error."""


def device_context(device: str) -> AbstractContextManager[Any]:
    return simulated_gpu() if device == "simulated" else nullcontext()


def run_command(arguments: Sequence[str]) -> None:
    """Run `python -m vitlab` silently. A process for each command would spend its time on imports."""
    logger = logging.getLogger("vitlab")
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.enter_context(mock.patch.object(sys, "argv", ["vitlab", *arguments]))
        stack.enter_context(mock.patch.multiple(logger, handlers=[], propagate=True))
        stack.enter_context(mock.patch.dict(os.environ))
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(redirect_stdout(io.StringIO()))
        try:
            cli.main()
        except SystemExit as error:
            if error.code in (128 + signal.SIGINT, 128 + signal.SIGTERM):
                raise
            if error.code:
                raise CommandError(f"exit status {error.code}") from error


class StepWaits(Callback):
    """Counts the training passes, and lists the places where the host waited for the GPU during one.

    A pass counts from the end of the one before, so loading and logging belong to it. An epoch's first
    optimiser step is left out, since it makes what later ones reuse.
    """

    def __init__(self) -> None:
        self.passes, self.places = 0, list[str]()
        self._watching: ExitStack | None = None

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self.passes += self._watching is not None
        if trainer.is_last_batch:
            self.stop()
        elif self._watching is None and index + 1 >= trainer.accumulate_grad_batches and module.on_gpu:
            self._watching = ExitStack()
            self._watching.enter_context(self._recording())

    def stop(self) -> None:
        if self._watching is not None:
            self._watching.close()
            self._watching = None

    @contextmanager
    def _recording(self) -> Iterator[None]:
        torch.cuda.set_sync_debug_mode("warn")
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            yield
        torch.cuda.set_sync_debug_mode("default")
        # Torch gives these warnings no category of their own.
        self.places += [f"{w.filename}:{w.lineno}" for w in caught or () if "synchronizing" in str(w.message)]


@contextmanager
def watched_steps() -> Iterator[StepWaits]:
    """Watch every fit of a network within this context."""
    waits, own = StepWaits(), CalibratorModule.configure_callbacks
    with (
        mock.patch.object(ClassifierModule, "configure_callbacks", lambda module: [waits]),
        mock.patch.object(CalibratorModule, "configure_callbacks", lambda module: [*own(module), waits]),
    ):
        try:
            yield waits
        finally:
            waits.stop()
