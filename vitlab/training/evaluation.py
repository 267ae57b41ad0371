"""Accuracy and calibration error, with each image counted once on any number of processes."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vitlab.errors import VitlabError
from vitlab.models.arithmetic import with_float64
from vitlab.models.device_memory import BatchLimit
from vitlab.models.probabilities import class_logits, log_probabilities
from vitlab.models.products import fastest_products
from vitlab.training.temperature import calibration_error

TOP = 5


@dataclass(frozen=True, eq=False)
class Accuracy:
    """An evaluation's results: percentages, and one entry for each image in the order of their indices."""

    n: int
    top1: float
    top5: float | None  # None with five classes or fewer, where it is always 100
    predictions: Tensor  # [n]: the class with the highest logit; -1 where the logits are not finite
    labels: Tensor  # [n]
    loss: float | None = None  # the mean cross-entropy, without the temperature
    ece: float | None = None  # the expected calibration error, in points
    ece_unscaled: float | None = None  # the same without the temperature


def predicted(logits: Tensor) -> Tensor:
    """Return the class with the highest logit, or -1 where the logits are not finite."""
    return class_logits(logits).argmax(1).where(logits.isfinite().all(1), -1)


def each_once(indices: Tensor) -> Tensor:
    """Return the rows that put images in the order of their `indices`, without DDP's padding."""
    ordered, rows = indices.sort(stable=True)
    return rows[ordered.diff(prepend=torch.tensor([-1])) > 0]


class ExactAccuracy(Metric):
    """A metric that counts each image once.

    DDP pads the last batches with repeats, so results are gathered by index. `result` synchronises.
    """

    full_state_update = False
    # Each [batch, 8]: index, label, prediction, is in the top five, classes; then the loss, and the
    # confidence with and without the temperature.
    rows: list[Tensor]

    def __init__(self, temperature: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.temperature = temperature
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, logits: Tensor, labels: Tensor, indices: Tensor) -> None:
        device = with_float64(logits.device)
        logits, labels, indices = class_logits(logits).to(device), labels.to(device), indices.to(device)
        classes, predictions = logits.shape[1], predicted(logits)
        in_top = (logits.topk(min(TOP, classes)).indices == labels[:, None]).any(1) & (predictions >= 0)
        in_top |= predictions == labels  # topk may break a tie otherwise than argmax
        is_label = torch.arange(classes, device=labels.device) == labels[:, None]
        losses = -logits.double().log_softmax(1).where(is_label, 0).sum(1)
        columns = [indices, labels, predictions, in_top, torch.full_like(labels, classes), losses]
        columns += [log_probabilities(logits, each).amax(1).exp() for each in (self.temperature, 1)]
        self.rows.append(torch.stack([column.double() for column in columns], 1))

    def compute(self) -> Tensor:
        rows = dim_zero_cat(self.rows).cpu()
        return rows[each_once(rows[:, 0].long())]

    def result(self) -> Accuracy:
        rows = self.compute()
        _, labels, predictions, in_top, classes = rows[:, :5].long().T
        losses, *confidences = rows[:, 5:].T
        n = len(labels)
        top5 = 100 * int(in_top.sum()) / n if classes[0] > TOP else None
        top1 = 100 * int((predictions == labels).sum()) / n
        errors = (calibration_error(each, predictions == labels) for each in confidences)
        return Accuracy(n, top1, top5, predictions, labels, float(losses.mean()), *errors)


def accuracy_of(logits: Tensor, labels: Tensor, temperature: float = 1.0) -> Accuracy:
    """Return the accuracy of logits that one process holds."""
    metric = ExactAccuracy(temperature, sync_on_compute=False)
    metric.update(logits, labels, torch.arange(len(labels), device=labels.device))
    return metric.result()


class EvaluationModule(LightningModule):
    def __init__(self, network: nn.Module, temperature: float = 1.0) -> None:
        super().__init__()
        self.network, self.metric = network, ExactAccuracy(temperature)
        self.accuracy: Accuracy | None = None
        self.progress = (0, 0)  # batches of this process: done, and in all
        self._limit = BatchLimit()

    def test_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_index: int) -> None:
        images, labels, indices = batch
        with fastest_products(images.device):
            logits = self._limit.outputs(self.network, images)
        self.metric.update(logits, labels, indices)
        self.progress = (batch_index + 1, int(self.trainer.num_test_batches[0]))

    def on_test_epoch_end(self) -> None:
        self.accuracy = self.metric.result()


def evaluate(
    network: nn.Module, loader: DataLoader[Any], trainer: Trainer, temperature: float = 1.0
) -> Accuracy:
    """Return the accuracy on batches of (images, labels, indices). Every process must call it."""
    module = EvaluationModule(network, temperature)
    trainer.test(module, loader, verbose=False)
    if module.accuracy is None:
        raise VitlabError("dataset: there are no images to evaluate")
    return module.accuracy
