"""Training a classifier by a recipe. The supernet, distillation and calibration modules build on it."""

import logging
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from lightning import LightningModule
from timm.optim import param_groups_weight_decay
from timm.scheduler.cosine_lr import CosineLRScheduler
from timm.utils.distributed import distribute_bn
from torch import Tensor, nn
from torchmetrics import MeanMetric

from vitlab.data.module import TrainingBatch
from vitlab.errors import VitlabError
from vitlab.training.evaluation import ExactAccuracy
from vitlab.training.recipe import Recipe

log = logging.getLogger(__name__)


class Epoch(NamedTuple):
    epoch: int  # counted from 1
    lr: float  # of its last step
    loss: float
    val_top1: float | None
    val_top5: float | None
    seconds: float


class DivergedError(VitlabError):
    """The loss or the weights are no longer finite."""


def exempt_from_decay(network: nn.Module) -> tuple[str, ...]:
    return ("cls_token", "pos_embed", *getattr(network, "no_weight_decay", tuple)())


class ClassifierModule(LightningModule):
    """`steps` is the number of optimiser steps in an epoch. `history` gains a row after each epoch.

    `pretrained` names the network's parameters that learn at `recipe.pretrained_lr_scale` times the rate.
    """

    def __init__(
        self, network: nn.Module, recipe: Recipe, steps: int, pretrained: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.network, self.recipe, self.steps = network.train(), recipe, steps
        self.history: list[Epoch] = []
        # With nan_strategy="disable", MeanMetric would ignore the batches' sizes.
        self.mean_loss, self.accuracy = MeanMetric(nan_strategy="error"), ExactAccuracy()
        self._loss: Callable[[Tensor, Tensor], Tensor] = self.loss
        self._validated: tuple[float | None, float | None] = (None, None)
        self._epoch_start = 0.0
        self.is_clipped = False
        self.log_prefix = ""  # tells apart the curves of a run that trains several networks

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """`targets` are probabilities [batch, classes]."""
        return F.cross_entropy(self.network(images), targets)

    def forward(self, images: Tensor) -> Tensor:
        """The logits that validation judges."""
        return self.network(images)

    def compile_loss(self) -> None:
        """The network itself stays as it is, and so do the names of its weights."""
        self._loss = torch.compile(self.loss)

    @property
    def progress(self) -> tuple[int, int]:
        return self.global_step, self.recipe.epochs * self.steps

    def parameter_groups(self) -> list[dict[str, Any]]:
        exempt = exempt_from_decay(self.network)
        groups = param_groups_weight_decay(
            self, self.recipe.weight_decay, no_weight_decay_list={f"network.{name}" for name in exempt}
        )
        slow = {parameter for name, parameter in self.network.named_parameters() if name in self.pretrained}
        if not slow or (scale := self.recipe.pretrained_lr_scale) == 1:
            return groups
        # timm's scheduler multiplies a group's rate by its lr_scale.
        return [
            group | {"params": [p for p in group["params"] if (p in slow) == is_slow], "lr_scale": factor}
            for is_slow, factor in ((False, 1), (True, scale))
            for group in groups
        ]

    def setup(self, stage: str) -> None:
        self.is_clipped = bool(self.trainer.gradient_clip_val)  # Lightning cannot clip for a fused optimiser

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        optimizer = torch.optim.AdamW(self.parameter_groups(), lr=recipe.peak_lr, fused=not self.is_clipped)
        # A function of the step alone, so it has no state to save.
        self._schedule = CosineLRScheduler(
            optimizer,
            t_initial=max(2, recipe.epochs * self.steps),
            lr_min=min(recipe.min_lr, recipe.peak_lr),
            warmup_t=round(recipe.warmup_epochs * self.steps),
            warmup_lr_init=recipe.warmup_lr,
            t_in_epochs=False,
        )
        return optimizer

    def on_train_batch_start(self, batch: TrainingBatch, batch_index: int) -> None:
        if batch_index == 0:  # Lightning skips on_train_epoch_start in the first epoch after resuming
            self._epoch_start = time.perf_counter()
        self._schedule.step_update(self.global_step)

    def training_step(self, batch: TrainingBatch, batch_index: int) -> Tensor:
        loss = self._loss(batch.images, batch.targets)
        if not loss.isfinite():
            raise DivergedError(f"the loss is {loss.item()} at {self._place(self.global_step + 1)}")
        self.mean_loss.update(loss.detach(), len(batch.images))
        # Lightning divides by the usual number of passes, but an epoch's last step may have fewer.
        return loss * (batch.weight * self.trainer.accumulate_grad_batches)

    def on_validation_start(self) -> None:
        self._share_batch_statistics()

    def validation_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_index: int) -> None:
        images, labels, indices = batch
        self.accuracy.update(self(images), labels, indices)

    def on_validation_epoch_end(self) -> None:
        result = self.accuracy.result()
        self._validated = result.top1, result.top5
        self._log_all({"val_top1": result.top1, "val_top5": result.top5})
        self.accuracy.reset()

    def on_train_epoch_end(self) -> None:
        self._share_batch_statistics()
        # No later loss has checked the epoch's last step, and its weights are about to be saved.
        if not all(tensor.isfinite().all() for tensor in self.network.state_dict().values()):
            raise DivergedError(f"the weights are not finite after {self._place(self.global_step)}")
        lr, seconds = self._schedule.optimizer.param_groups[0]["lr"], time.perf_counter() - self._epoch_start
        row = Epoch(self.current_epoch + 1, lr, float(self.mean_loss.compute()), *self._validated, seconds)
        self.mean_loss.reset()
        self.history.append(row)
        self._log_all({"loss": row.loss, "lr": row.lr, "seconds": row.seconds})

    def _log_all(self, values: dict[str, float | None]) -> None:
        """Callbacks see the plain names, and loggers see them after `log_prefix`."""
        for name, value in values.items():
            if value is not None:
                self.log(name, value, logger=None if not self.log_prefix else False)
                if self.log_prefix:
                    self.log(self.log_prefix + name, value)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = [row._asdict() for row in self.history]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = [Epoch(**row) for row in checkpoint["history"]]
        log.info("Continuing after epoch %s of %s.", len(self.history), self.recipe.epochs)

    def _share_batch_statistics(self) -> None:
        """Each process has seen other images, but all must hold the same network."""
        if self.trainer.world_size > 1:
            distribute_bn(self.network, self.trainer.world_size, reduce=True)

    def _place(self, step: int) -> str:
        return f"step {step:,} (epoch {self.current_epoch + 1})"
