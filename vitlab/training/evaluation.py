"""Top-1 and top-5 accuracy, with each image counted once on any number of processes."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vitlab.errors import VitlabError

TOP = 5


@dataclass(frozen=True, eq=False)
class Accuracy:
    """An evaluation's results: percentages, and one entry for each image in the order of their indices."""

    n: int
    top1: float
    top5: float | None  # None with five classes or fewer, where it is always 100
    predictions: Tensor  # [n]: the class with the highest logit; -1 where the logits are not finite
    labels: Tensor  # [n]
    loss: float | None = None  # the mean cross-entropy


def predicted(logits: Tensor) -> Tensor:
    """Return the class with the highest logit, or -1 where the logits are not finite."""
    return logits.argmax(1).where(logits.isfinite().all(1), -1)


def each_once(indices: Tensor) -> Tensor:
    """Return the rows that put images in the order of their `indices`, without DDP's padding."""
    ordered, rows = indices.sort(stable=True)
    return rows[ordered.diff(prepend=torch.tensor([-1])) > 0]


class ExactAccuracy(Metric):
    """A metric that counts each image once.

    DDP pads the last batches with repeats, so results are gathered by index. `result` synchronises.
    """

    full_state_update = False
    rows: list[Tensor]  # each [batch, 6]: index, label, prediction, is in the top five, classes, loss

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, logits: Tensor, labels: Tensor, indices: Tensor) -> None:
        classes, predictions = logits.shape[1], predicted(logits)
        in_top = (logits.topk(min(TOP, classes)).indices == labels[:, None]).any(1) & (predictions >= 0)
        in_top |= predictions == labels  # topk may break a tie otherwise than argmax
        is_label = torch.arange(classes, device=labels.device) == labels[:, None]
        losses = -logits.double().log_softmax(1).where(is_label, 0).sum(1)
        columns = [indices, labels, predictions, in_top, torch.full_like(labels, classes), losses]
        self.rows.append(torch.stack([column.double() for column in columns], 1))

    def compute(self) -> Tensor:
        rows = dim_zero_cat(self.rows).cpu()
        return rows[each_once(rows[:, 0].long())]

    def result(self) -> Accuracy:
        rows = self.compute()
        _, labels, predictions, in_top, classes = rows[:, :-1].long().T
        n = len(labels)
        top5 = 100 * int(in_top.sum()) / n if classes[0] > TOP else None
        top1 = 100 * int((predictions == labels).sum()) / n
        return Accuracy(n, top1, top5, predictions, labels, float(rows[:, -1].mean()))


class EvaluationModule(LightningModule):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.metric = network, ExactAccuracy()
        self.accuracy: Accuracy | None = None
        self.progress = (0, 0)  # batches of this process: done, and in all

    def test_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_index: int) -> None:
        images, labels, indices = batch
        self.metric.update(self.network(images), labels, indices)
        self.progress = (batch_index + 1, int(self.trainer.num_test_batches[0]))

    def on_test_epoch_end(self) -> None:
        self.accuracy = self.metric.result()


def evaluate(network: nn.Module, loader: DataLoader[Any], trainer: Trainer) -> Accuracy:
    """Return the accuracy on batches of (images, labels, indices). Every process must call it."""
    module = EvaluationModule(network)
    trainer.test(module, loader, verbose=False)
    if module.accuracy is None:
        raise VitlabError("dataset: there are no images to evaluate")
    return module.accuracy
