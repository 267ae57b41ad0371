"""Stopping and continuing. Checkpoints are taken between epochs, so a continued run repeats one exactly."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from vitlab.errors import VitlabError
from vitlab.models.weight_files import RESUME_KEY, load_safely
from vitlab.storage.atomic import atomic_file
from vitlab.storage.formats import refuse_newer

RESUME_FORMAT = 1


class ResumeFiles(TorchCheckpointIO):
    """Lightning's checkpoints, written atomically and read without running code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic_file(Path(path)) as file:
            torch.save({RESUME_KEY: RESUME_FORMAT, **checkpoint}, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            content = load_safely(Path(path))
        except VitlabError as error:
            raise VitlabError(f"{error}; delete it to train from the start") from error
        version = content.get(RESUME_KEY) if isinstance(content, dict) else None
        if not isinstance(version, int):
            raise VitlabError(f"{path}: is not vitlab's training state; delete it to train from the start")
        refuse_newer(path, version, RESUME_FORMAT)
        return content


class EpochCheckpoints(Checkpoint):
    """After each epoch, saves the state to `path` and lets the first process `save_model`.

    As a `Checkpoint` it runs after the module's own hook, which completes the history.
    """

    def __init__(self, path: Path, save_model: Callable[[], None]) -> None:
        self.path, self.save_model = path, save_model
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's handler exits with status 0, and under DDP first waits for the other processes.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.save_model()
        trainer.save_checkpoint(self.path, weights_only=False)
