"""Each class's mean relevance over its confidently right training images, on any number of processes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader

from vitlab.calibration.relevance import relevance
from vitlab.calibration.settings import DimensionSettings
from vitlab.errors import VitlabError
from vitlab.models.arithmetic import with_float64
from vitlab.models.device_memory import BatchLimit
from vitlab.models.gathering import gathered
from vitlab.models.two_pass import Stream


class ClassRelevance(NamedTuple):
    layers: tuple[int, ...]
    mean: Tensor  # [classes, layers, dimensions]; 0 for a class without images
    images: Tensor  # [classes]: how many were averaged
    confident: Tensor  # [classes]: how many of those were above the threshold


def chosen_rows(candidates: Tensor, settings: DimensionSettings) -> Tensor:
    """Return which rows of `candidates` [n, 3] to average.

    Each row is the index, label and confidence of a rightly predicted image.
    Confident images go by index, since rounding would reorder confidences near 1. The others follow, the
    most confident first.
    """
    index, label, confidence = candidates.T
    order = index.argsort()
    order = order[torch.where(confidence > settings.confidence, -1, -confidence)[order].argsort(stable=True)]
    order = order[label[order].argsort(stable=True)]
    labels = label[order]
    return order[torch.arange(len(order)) - torch.searchsorted(labels, labels) < settings.images]


class RelevanceModule(LightningModule):
    """One pass over the images. Each process holds at most about twice the rows that can be chosen."""

    def __init__(
        self, network: nn.Module, classes: int, layers: Sequence[int], settings: DimensionSettings
    ) -> None:
        super().__init__()
        self.network, self.classes, self.layers, self.settings = network, classes, tuple(layers), settings
        self.result: ClassRelevance | None = None
        self.progress = (0, 0)
        self._shape = len(layers), Stream(network).layout.dimensions
        self._candidates = [torch.zeros(0, 3, dtype=torch.float64)]
        self._vectors = [torch.zeros(0, *self._shape)]
        self._held, self._limit = 0, BatchLimit()

    def test_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_index: int) -> None:
        for candidates, vectors in self._limit.in_parts(self._usable_rows, *batch):
            self._candidates.append(candidates)
            self._vectors.append(vectors)
            self._held += len(vectors)
        if self._held > 2 * self.classes * self.settings.images:
            self._prune()
        self.progress = (batch_index + 1, int(self.trainer.num_test_batches[0]))

    def _usable_rows(self, images: Tensor, labels: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        found = relevance(self.network, images, labels, self.layers, self.settings.method)
        confidence, predictions = found.logits.softmax(1).max(1)
        is_own = indices % self.trainer.world_size == self.global_rank  # DDP pads with other ranks' images
        usable = (predictions == labels) & is_own & found.dimensions.isfinite().flatten(1).all(1)
        candidates = torch.stack([own[usable].cpu().double() for own in (indices, labels, confidence)], 1)
        return candidates, found.dimensions[usable].cpu()

    def on_test_epoch_end(self) -> None:
        own, vectors = self._prune()
        everyone = torch.cat(gathered(own, self.trainer))
        chosen = everyone[chosen_rows(everyone, self.settings)]
        kept = torch.isin(own[:, 0], chosen[:, 0])
        sums = self._class_sums(vectors[kept].double(), own[kept, 1].long())
        labels = chosen[:, 1].long()
        counts = labels.bincount(minlength=self.classes)
        confident = labels[chosen[:, 2] > self.settings.confidence].bincount(minlength=self.classes)
        mean = sums / counts[:, None, None].clamp(min=1)
        self.result = ClassRelevance(self.layers, mean.float(), counts, confident)

    def _prune(self) -> tuple[Tensor, Tensor]:
        candidates, vectors = torch.cat(self._candidates), torch.cat(self._vectors)
        rows = chosen_rows(candidates, self.settings)
        self._candidates, self._vectors, self._held = [candidates[rows]], [vectors[rows]], len(rows)
        return self._candidates[0], self._vectors[0]

    def _class_sums(self, rows: Tensor, labels: Tensor) -> Tensor:
        own = rows.new_zeros(self.classes, *self._shape).index_add_(0, labels, rows)
        return self.trainer.strategy.reduce(own.to(with_float64(self.device)), reduce_op="sum").cpu()


def class_relevance(
    network: nn.Module,
    loader: DataLoader[Any],
    trainer: Trainer,
    *,
    classes: int,
    layers: Sequence[int],
    settings: DimensionSettings,
) -> ClassRelevance:
    """Return each class's mean relevance. Every process must call it, and each gets the whole result."""
    if trainer.test_loop.inference_mode:
        raise VitlabError("relevance needs gradients; make the Trainer with inference_mode=False")
    module = RelevanceModule(network, classes, layers, settings)
    trainer.test(module, loader, verbose=False)
    assert module.result is not None
    return module.result
