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
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.models.weight_files import RESUME_KEY, header, load_safely, network_weights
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


class FitFiles(ResumeFiles):
    """Saves the training state at `resume_path`. Any other checkpoint gets `spec`, and opens as a model."""

    def __init__(self, resume_path: Path, spec: ModelSpec) -> None:
        super().__init__()
        self.resume_path, self.spec = resume_path, spec

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path) == self.resume_path:
            super().save_checkpoint(checkpoint, path)
            return
        content = {key: value for key, value in checkpoint.items() if key != "kept"} | header(self.spec)
        Steps(Path(path).parent).save(Path(path).name, partial(torch.save, content))


class EpochCheckpoints(Checkpoint):
    """After each epoch, saves the state to `path`, and the model if it is the one to keep.

    With `keep="best"` that is the latest epoch whose validation top-1 is within the module's `tie` of the
    highest. An epoch's weights are those that were validated, which a callback may have replaced with an
    average. Without validation they are those that training ends with. After the fit, the network has the
    saved weights.

    A run that a callback has stopped stays stopped when it is continued. As a `Checkpoint` this runs after
    the module's own hook, which completes the history, and after the user's callbacks.
    """

    def __init__(self, path: Path, save_model: Callable[[], None], keep: str = "last") -> None:
        self.path, self.save_model, self.keep = path, save_model, keep
        self.kept_epoch = 0
        self._kept_weights: dict[str, Tensor] | None = None  # None: those that the network has
        self._validated: dict[str, Tensor] | None = None  # in this epoch
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's handler exits with status 0, and under DDP first waits for the other processes.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and not trainer.sanity_checking:
            self._validated = copied(module.network.state_dict())

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        top1, validated, self._validated = module.history[-1].val_top1, self._validated, None
        is_choosing = self.keep == "best" and top1 is not None
        if not is_choosing or top1 >= max(row.val_top1 or 0 for row in module.history) - module.tie:
            self.kept_epoch, self._kept_weights = len(module.history), validated
            if trainer.is_global_zero:
                self._save_kept_model(module.network)
        trainer.save_checkpoint(self.path, weights_only=False)

    def _save_kept_model(self, network: nn.Module) -> None:
        if self._kept_weights is None or _are_equal(self._kept_weights, network.state_dict()):
            self.save_model()
            return
        in_training = copied(network.state_dict())
        network.load_state_dict(self._kept_weights)
        self.save_model()
        network.load_state_dict(in_training)

    def teardown(self, trainer: Trainer, module: Any, stage: str) -> None:
        """Make the network and the saved model agree. No hook comes later, so no callback can undo it."""
        if stage != "fit" or not self.kept_epoch:
            return
        if self._kept_weights is not None:
            module.network.load_state_dict(self._kept_weights)
        if module.history[self.kept_epoch - 1].val_top1 is None and trainer.is_global_zero:
            self.save_model()

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["stopped"] = trainer.should_stop
        weights, stored = self._kept_weights, network_weights(checkpoint["state_dict"])
        if weights is not None and (self.kept_epoch < len(module.history) or not _are_equal(weights, stored)):
            checkpoint["kept"] = {"epoch": self.kept_epoch, "weights": weights}

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        trainer.should_stop = checkpoint.get("stopped", False)
        kept = checkpoint.get("kept") or {
            "epoch": len(module.history),
            "weights": network_weights(checkpoint["state_dict"]),
        }
        self.kept_epoch, self._kept_weights = kept["epoch"], copied(kept["weights"])


def _are_equal(on_cpu: dict[str, Tensor], others: dict[str, Tensor]) -> bool:
    return all(key in others and torch.equal(tensor, others[key].cpu()) for key, tensor in on_cpu.items())


def copied(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor.to("cpu", copy=True) for key, tensor in weights.items()}
