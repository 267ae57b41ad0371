"""Any measurement of each image, with each image counted once on any number of processes."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader

from vitlab.models.device_memory import BatchLimit
from vitlab.models.gathering import gathered
from vitlab.training.evaluation import each_once

# From a batch's images, labels and indices, to tensors with one row an image.
Measure = Callable[[Tensor, Tensor, Tensor], Mapping[str, Tensor]]
_INDEX = "index"


class DiagnosticsModule(LightningModule):
    """Runs `measure` under a Trainer.

    `network` is the one that it uses, which Lightning moves to the device.
    """

    def __init__(self, network: nn.Module, measure: Measure) -> None:
        super().__init__()
        self.network, self.measure = network, measure
        self.result: dict[str, Tensor] = {}
        self.progress = (0, 0)
        self._batches: list[dict[str, Tensor]] = []
        self._limit = BatchLimit()

    def test_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_index: int) -> None:
        self._batches += self._limit.in_parts(self._measured, *batch)
        self.progress = (batch_index + 1, int(self.trainer.num_test_batches[0]))

    def _measured(self, images: Tensor, labels: Tensor, indices: Tensor) -> dict[str, Tensor]:
        found = {**self.measure(images, labels, indices), _INDEX: indices}
        return {name: rows.cpu() for name, rows in found.items()}

    def on_test_epoch_end(self) -> None:
        batches = [batch for part in gathered(self._batches, self.trainer) for batch in part]
        found = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
        once = each_once(found.pop(_INDEX))
        self.result = {name: rows[once] for name, rows in found.items()}


def each_image(
    network: nn.Module, measure: Measure, loader: DataLoader[Any], trainer: Trainer
) -> dict[str, Tensor]:
    """Return one row of measurements for each image, in order. Every process must call it, and gets all."""
    module = DiagnosticsModule(network, measure)
    trainer.test(module, loader, verbose=False)
    return module.result
