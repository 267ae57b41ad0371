"""The mean of a network's weights over its training steps."""

from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor
from torch.optim.swa_utils import get_swa_multi_avg_fn


class StepAverage(Callback):
    """Validates the mean of `module.network`'s parameters, and leaves it there when training ends.

    Lightning's `WeightAveraging` would make the host wait for a GPU in every step.
    """

    def __init__(self) -> None:
        self._steps, self._means = 0, list[Tensor]()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._steps = trainer.global_step
        start = self._means if self._steps else _weights(module)
        self._means = [tensor.to(module.device, copy=True) for tensor in start]

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step > self._steps:  # a step may take several passes
            get_swa_multi_avg_fn()(self._means, _weights(module), self._steps)
            self._steps = trainer.global_step

    def on_validation_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._swap(module)

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._swap(module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._swap(module)
        self._means = []

    def state_dict(self) -> dict[str, Any]:
        return {"means": self._means}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._means = state_dict["means"]

    @torch.no_grad()
    def _swap(self, module: Any) -> None:
        for mean, weight in zip(self._means, _weights(module), strict=False):  # none outside training
            own = weight.clone()
            weight.copy_(mean)
            mean.copy_(own)


def _weights(module: Any) -> list[Tensor]:
    return [parameter.detach() for parameter in module.network.parameters()]
