"""Stopping and continuing. Checkpoints are taken between epochs, so a continued run repeats one exactly."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.weight_files import RESUME_KEY, load_safely
from vitlab.storage.formats import refuse_newer
from vitlab.storage.steps import Steps

RESUME_NAME, RESUME_FORMAT = "resume.ckpt", 1


class ResumeFiles(TorchCheckpointIO):
    """Saves Lightning's checkpoint as a step of the run, and reads it without running code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        state = {RESUME_KEY: RESUME_FORMAT, **checkpoint}
        Steps(Path(path).parent).save(Path(path).name, partial(torch.save, state))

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
    """After each epoch, saves the state to `path`, and the model if it is the one to keep.

    With `keep="best"` that is the epoch with the highest validation top-1, and the latest of equals. When
    training ends the network has the kept weights. A run that a callback has stopped stays stopped when it is
    continued. As a `Checkpoint` this runs after the module's own hook, which completes the history.
    """

    def __init__(self, path: Path, save_model: Callable[[], None], keep: str = "last") -> None:
        self.path, self.save_model, self.keep = path, save_model, keep
        self.kept_epoch = 0
        self._kept_weights: dict[str, Tensor] | None = None  # None: those that the network has
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's handler exits with status 0, and under DDP first waits for the other processes.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        top1 = module.history[-1].val_top1
        is_choosing = self.keep == "best" and top1 is not None
        if not (is_choosing and self.kept_epoch) or top1 >= module.history[self.kept_epoch - 1].val_top1:
            self.kept_epoch = len(module.history)
            self._kept_weights = _copied(module.network.state_dict()) if is_choosing else None
            if trainer.is_global_zero:
                self.save_model()
        trainer.save_checkpoint(self.path, weights_only=False)

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        if self._kept_weights is not None:
            module.network.load_state_dict(self._kept_weights)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["stopped"] = trainer.should_stop
        if self.kept_epoch < len(module.history):
            checkpoint["kept"] = {"epoch": self.kept_epoch, "weights": self._kept_weights}

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        trainer.should_stop = checkpoint.get("stopped", False)
        kept = checkpoint.get("kept") or {
            "epoch": len(module.history),
            "weights": module.network.state_dict(),
        }
        self.kept_epoch = kept["epoch"]
        self._kept_weights = _copied(kept["weights"]) if self.keep == "best" else None


def _copied(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor.to("cpu", copy=True) for key, tensor in weights.items()}
