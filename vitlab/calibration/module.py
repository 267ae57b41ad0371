"""CalibratorModule: one stage of training. Use a Trainer of its own for each stage."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn

from vitlab.calibration.averaging import StepAverage
from vitlab.calibration.settings import counted_from_one
from vitlab.errors import VitlabError
from vitlab.models.two_pass import Stream, TwoPass
from vitlab.training.classifier import ClassifierModule, exempt_from_decay
from vitlab.training.losses import fold_back_loss, label_loss, logit_loss, masked_loss
from vitlab.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class MaskedDistillation:
    """The dimension stage: the network learns its own frozen copy's vector, under the label's mask."""

    masks: Tensor  # bool [classes, dimensions]
    layer: int
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class FoldBack:
    """A plain network learns the logits of a two-pass `teacher`, and the vector that its head reads."""

    teacher: nn.Module
    temperature: float = 2.0
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class SelfDistillation:
    """Beside the labels, the network learns the softened logits of a frozen `teacher`."""

    teacher: nn.Module
    temperature: float = 2.0
    weight: float = 1.0


Objective = MaskedDistillation | FoldBack | SelfDistillation


class CalibratorModule(ClassifierModule):
    """Trains `network` in place.

    Without an `objective` the loss is cross-entropy: the token stage for a `TwoPass` network, and plain
    fine-tuning for any other. `rates` gives the parameters whose names start with a key a learning rate of
    their own, such as `{"feedback.": 5e-4}`. Each layer of the backbone learns at `layer_decay` times the
    rate of the one above. With `averages`, the network ends as the mean of its weights after every step.
    """

    masks: Tensor

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        steps: int,
        objective: Objective | None = None,
        rates: dict[str, float] | None = None,
        *,
        layer_decay: float = 1,
        averages: bool = False,
    ) -> None:
        super().__init__(network, recipe, steps)
        self.objective, self.rates, self.stream = objective, rates or {}, Stream(network)
        self.layer, self.layer_decay, self.averages = self.stream.depth, layer_decay, averages
        self._is_shared = False
        if objective is not None:
            source = network if isinstance(objective, MaskedDistillation) else objective.teacher
            self.teacher = deepcopy(source).eval().requires_grad_(False)
            self.teacher_stream = Stream(self.teacher)
        if isinstance(objective, MaskedDistillation):
            # Layer 0 is the embedding, as in `relevance`.
            self.layer = objective.layer and counted_from_one(objective.layer, self.stream.depth, "layer ")
            if objective.masks.shape[1:] != (dimensions := self.stream.layout.dimensions,):
                raise VitlabError(
                    f"masks have shape {list(objective.masks.shape)}, not [classes, {dimensions}]"
                )
            self.register_buffer("masks", objective.masks.float(), persistent=False)

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the batch's loss. `targets` are labels [batch], or probabilities [batch, classes]."""
        loss = self._own_loss(images, targets)
        # A run goes on after an arm has diverged, so every process must see that in the same step.
        return loss + 0 * self.trainer.strategy.reduce(loss.detach().clone()) if self._is_shared else loss

    def on_train_start(self) -> None:
        self._is_shared = self.trainer.world_size > 1

    def on_fit_end(self) -> None:
        self._is_shared = False

    def _own_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        objective, trace = self.objective, self.stream.lean_trace(images)
        logits = self.stream.logits(trace)
        if objective is None:
            return label_loss(logits, targets)
        vectors = self.stream.vector(trace, self.layer)
        with torch.no_grad():
            taught = self.teacher_stream.lean_trace(images, until=self.layer)
            wanted = self.teacher_stream.vector(taught, self.layer)
        if isinstance(objective, MaskedDistillation):
            masked = masked_loss(vectors, wanted, self.masks, targets)
            return label_loss(logits, targets) + objective.weight * masked
        teacher_logits = self.teacher_stream.logits(taught)
        if isinstance(objective, SelfDistillation):
            softened = logit_loss(logits, teacher_logits, objective.temperature)
            return label_loss(logits, targets) + objective.weight * softened
        return fold_back_loss(
            logits, teacher_logits, vectors, wanted, objective.temperature, objective.weight
        )

    def configure_callbacks(self) -> list[Callback]:
        return [StepAverage()] if self.averages else []

    def parameter_groups(self) -> list[dict[str, Any]]:
        backbone = self.network.backbone if isinstance(self.network, TwoPass) else self.network
        exempt = exempt_from_decay(backbone)
        layers = (
            param_groups_layer_decay(backbone, layer_decay=self.layer_decay) if self.layer_decay < 1 else []
        )
        scales = {parameter: layer["lr_scale"] for layer in layers for parameter in layer["params"]}
        groups: dict[tuple[float, float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            rate = next((r for start, r in self.rates.items() if name.startswith(start)), self.recipe.peak_lr)
            decay = self.recipe.weight_decay if parameter.dim() > 1 and not name.endswith(exempt) else 0.0
            groups.setdefault((rate, decay, scales.get(parameter, 1)), []).append(parameter)
        ordered = sorted(groups, key=lambda key: -key[2])  # the first group's rate is logged
        return [
            {"params": groups[key], "lr": key[0], "weight_decay": key[1], "lr_scale": key[2]}
            for key in ordered
        ]
