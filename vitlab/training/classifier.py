"""Training a classifier by a recipe. The supernet, distillation and calibration modules build on it."""

import logging
import math
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from lightning import LightningModule
from timm.optim import param_groups_weight_decay
from timm.utils.distributed import distribute_bn
from torch import Tensor, nn
from torch.utils.data import DistributedSampler
from torchmetrics import MeanMetric

from vitlab.data.evaluation import EvaluationBatch
from vitlab.data.module import TrainingBatch
from vitlab.errors import VitlabError
from vitlab.models.device_memory import BatchLimit
from vitlab.models.products import fastest_products
from vitlab.training.evaluation import Accuracy, ExactAccuracy
from vitlab.training.losses import label_loss
from vitlab.training.optimization import Optimization, Schedule
from vitlab.training.partial_tuning import LowRank, learning_groups, restrict
from vitlab.training.recipe import Recipe

_TEACHER = "teacher."
log = logging.getLogger(__name__)


class Epoch(NamedTuple):
    epoch: int  # counted from 1
    lr: float  # of its last step
    loss: float
    val_top1: float | None
    val_top5: float | None
    seconds: float


class _Loss(NamedTuple):
    value: Tensor
    images: int
    step: int  # counted from 1


class DivergedError(VitlabError):
    """The loss or the weights are no longer finite."""


def exempt_from_decay(network: nn.Module) -> tuple[str, ...]:
    return ("cls_token", "pos_embed", *getattr(network, "no_weight_decay", tuple)())


class ClassifierModule(LightningModule):
    """Trains `network` in place, on vitlab's batches or on any (images, labels).

    `steps` is the number of optimiser steps in an epoch. `pretrained` names the network's parameters that
    learn at `recipe.pretrained_lr_scale` times the rate. `history` gains a row after each epoch.

    A subclass may override `loss` and `parameter_groups`. Its submodule `teacher`, if it has one, stays in
    evaluation mode and out of checkpoints.
    """

    def __init__(
        self, network: nn.Module, recipe: Recipe, steps: int, pretrained: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.network, self.recipe, self.steps = network.train(), recipe, steps
        self.optimization = Optimization()
        self.low_rank: LowRank | None = None
        self._is_restricted = False
        self.history: list[Epoch] = []
        # With nan_strategy="disable", MeanMetric would ignore the batches' sizes.
        self.mean_loss, self.accuracy = MeanMetric(nan_strategy="error"), ExactAccuracy()
        self.tie = 0.0  # points of validation top-1 within which a later epoch counts as no worse
        self.log_prefix = ""  # tells apart the curves of a run that trains several networks
        self._loss: Callable[[Tensor, Tensor], Tensor] = self._eager_loss
        self._validated: tuple[float | None, float | None] = (None, None)
        self._schedule_state: dict[str, Any] | None = None
        self._epoch_start, self._evaluated, self._clips = 0.0, 0, False
        self._unread: list[_Loss] = []
        self._limit = BatchLimit()  # of validation

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the batch's loss. `targets` are labels [batch], or probabilities [batch, classes]."""
        return label_loss(self.network(images), targets)

    def _eager_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        with fastest_products(images.device):
            return self.loss(images, targets)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits that validation measures."""
        return self.network(images)

    def prefer_later_epochs(self, validation_images: int) -> None:
        """Let a later epoch count as no worse within the largest standard error of a top-1."""
        self.tie = 50 / math.sqrt(validation_images)

    def compile_loss(self) -> None:
        """Compile the loss alone, so that the network and the names of its weights stay as they are."""
        self._loss = self.with_updates(torch.compile(self.loss))

    def restrict(self, head: tuple[str, ...] = ("head",), seed: int = 0) -> None:
        """Apply `recipe.tune`, once. `head` is what the names of the head's parameters start with."""
        if not self._is_restricted:
            whole = (*head, *(f"backbone.{start}" for start in head), "feedback.")
            self.low_rank, self._is_restricted = restrict(self.network, self.recipe, whole, seed), True
            self._loss = self.with_updates(self._loss)

    def with_updates(self, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        """Return `loss` with its gradient going to the low-rank updates, if there are any."""
        return partial(self.low_rank.through, self.network, loss) if self.low_rank else loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.low_rank:
            self.low_rank.write_to(self.network)

    @property
    def progress(self) -> tuple[int, int]:
        return self.global_step, self.recipe.epochs * self.steps

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups. One may have its own `lr`, or an `lr_scale` that multiplies it."""
        exempt = exempt_from_decay(self.network)
        groups = param_groups_weight_decay(
            self, self.recipe.weight_decay, no_weight_decay_list={f"network.{name}" for name in exempt}
        )
        slow = {parameter for name, parameter in self.network.named_parameters() if name in self.pretrained}
        if not slow or self.recipe.tune != "all" or (scale := self.recipe.pretrained_lr_scale) == 1:
            return groups
        return [
            group | {"params": [p for p in group["params"] if (p in slow) == is_slow], "lr_scale": factor}
            for is_slow, factor in ((False, 1), (True, scale))
            for group in groups
        ]

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.restrict()
        self._clips = bool(self.trainer.gradient_clip_val)

    def start_again(self) -> None:
        """Forget what a failed fit left, apart from the weights. A checkpoint may then restore the rest."""
        self.history, self._unread, self._schedule_state, self._validated = [], [], None, (None, None)
        self.mean_loss.reset()
        self.accuracy.reset()
        self.zero_grad()
        self.train()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Return the optimiser, and make its schedule.

        The module steps the schedule itself: Lightning would step some only after saving a checkpoint.
        """
        settings, recipe = self.optimization, self.recipe
        groups = self.parameter_groups()
        if recipe.tune != "all":
            groups = learning_groups(groups, self.low_rank, recipe.weight_decay)
        optimizer = settings.make_optimizer(groups, recipe.peak_lr, clips=self._clips)
        self.schedule = Schedule(optimizer, settings, recipe, self.steps)
        if self._schedule_state:
            self.schedule.load_state_dict(self._schedule_state)
        return optimizer

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if (teacher := getattr(self, "teacher", None)) is not None:
            teacher.eval()
        return self

    def on_train_batch_start(self, batch: Any, batch_index: int) -> None:
        if batch_index == 0:  # Lightning skips on_train_epoch_start in the first epoch after resuming
            self._epoch_start = time.perf_counter()
        self.schedule.before_step(self.global_step)

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        images, targets = batch[:2]
        loss = self._loss(images, targets)
        self._unread.append(_Loss(loss.detach(), len(images), step := self.global_step + 1))
        # Reading a value makes the host wait for a GPU, so only a step that logs does it.
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if loss.is_cpu or (every and step % every == 0):
            self._read_losses()
        has_bar = self.trainer.progress_bar_callback is not None  # Lightning would read it without one too
        self.log(f"{self.log_prefix}step_loss", loss.detach(), prog_bar=has_bar, batch_size=len(images))
        if not isinstance(batch, TrainingBatch):
            return loss
        # Lightning divides by the usual number of passes, but an epoch's last step may have fewer.
        return loss * (batch.weight * self.trainer.accumulate_grad_batches)

    def on_train_epoch_end(self) -> None:
        self._read_losses()
        self._share_batch_statistics()
        # No later loss has checked the epoch's last step, and its weights are about to be saved.
        if not torch.stack([tensor.isfinite().all() for tensor in self.network.state_dict().values()]).all():
            raise DivergedError(f"the weights are not finite after {self._place(self.global_step)}")
        lr, seconds = self.schedule.optimizer.param_groups[0]["lr"], time.perf_counter() - self._epoch_start
        row = Epoch(self.current_epoch + 1, lr, float(self.mean_loss.compute()), *self._validated, seconds)
        self.mean_loss.reset()
        self._validated = None, None
        self.history.append(row)
        self._log_all({"loss": row.loss, "lr": row.lr, "seconds": row.seconds})
        self.schedule.after_epoch(row.epoch, self.trainer.callback_metrics)

    def on_validation_start(self) -> None:
        self._read_losses()
        if not self.trainer.sanity_checking:
            self._share_batch_statistics()

    def validation_step(self, batch: Any, batch_index: int) -> None:
        self._measure(batch, self.trainer.val_dataloaders)

    def on_validation_epoch_end(self) -> None:
        result = self._log_accuracy("val")
        if not self.trainer.sanity_checking:
            self._validated = result.top1, result.top5

    def test_step(self, batch: Any, batch_index: int) -> None:
        self._measure(batch, self.trainer.test_dataloaders)

    def on_test_epoch_end(self) -> None:
        self._log_accuracy("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = [row._asdict() for row in self.history]
        if "optimizer_states" in checkpoint and hasattr(self, "schedule"):
            checkpoint["schedule"] = self.schedule.state_dict()
        weights = checkpoint["state_dict"]
        checkpoint["state_dict"] = {key: weights[key] for key in weights if not key.startswith(_TEACHER)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = [Epoch(**row) for row in checkpoint["history"]]
        self._schedule_state = checkpoint.get("schedule")  # the cosine needs none
        checkpoint["state_dict"] |= {k: v for k, v in self.state_dict().items() if k.startswith(_TEACHER)}
        log.info("Continuing after epoch %s of %s.", len(self.history), self.recipe.epochs)

    def _read_losses(self) -> None:
        """Add the unread losses to the epoch's mean, or stop at the first that is not finite."""
        unread, self._unread = self._unread, []
        if not unread:
            return
        values = torch.stack([loss.value.float() for loss in unread]).tolist()
        for value, loss in zip(values, unread, strict=True):
            if not math.isfinite(value):
                raise DivergedError(f"the loss is {value} at {self._place(loss.step)}")
        self.mean_loss.update(*torch.tensor([values, [loss.images for loss in unread]], device=self.device))

    def _measure(self, batch: Any, loader: Any) -> None:
        images, labels = batch[:2]
        if isinstance(batch, EvaluationBatch):
            indices = batch.indices
        else:  # number the images as a DistributedSampler deals them, whose padding starts the list again
            own = torch.arange(self._evaluated, self._evaluated + len(labels), device=labels.device)
            indices = own * self.trainer.world_size + self.global_rank
            if isinstance(getattr(loader, "sampler", None), DistributedSampler):
                indices %= len(loader.dataset)
            self._evaluated += len(labels)
        with fastest_products(images.device):
            logits = self._limit.outputs(self, images)
        self.accuracy.update(logits, labels, indices)

    def _log_accuracy(self, split: str) -> Accuracy:
        result, self._evaluated = self.accuracy.result(), 0
        self.accuracy.reset()
        self._log_all({f"{split}_{name}": getattr(result, name) for name in ("top1", "top5", "loss")})
        return result

    def _log_all(self, values: dict[str, float | None]) -> None:
        """Log each value that is not None.

        Callbacks see the plain names, and loggers see them after `log_prefix`.
        """
        for name, value in values.items():
            if value is not None:
                self.log(name, value, logger=None if not self.log_prefix else False)
                if self.log_prefix:
                    self.log(self.log_prefix + name, value)

    def _share_batch_statistics(self) -> None:
        """Average batch normalisation's statistics over the processes.

        Each process has seen other images, but all must hold the same network.
        """
        if self.trainer.world_size > 1:
            distribute_bn(self.network, self.trainer.world_size, reduce=True)

    def _place(self, step: int) -> str:
        return f"step {step:,} (epoch {self.current_epoch + 1})"
