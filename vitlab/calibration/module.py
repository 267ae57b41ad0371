"""CalibratorModule: one stage of training. Use a Trainer of its own for each stage."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from vitlab.calibration.settings import counted_from_one
from vitlab.errors import VitlabError
from vitlab.models.two_pass import Stream, TwoPass
from vitlab.training.classifier import ClassifierModule, exempt_from_decay
from vitlab.training.losses import fold_back_loss, label_loss, masked_loss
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


class CalibratorModule(ClassifierModule):
    """Trains `network` in place.

    Without an `objective` the loss is cross-entropy: the token stage for a `TwoPass` network, and plain
    fine-tuning for any other. `rates` gives the parameters whose names start with a key a learning rate of
    their own, such as `{"feedback.": 5e-4}`.
    """

    masks: Tensor

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        steps: int,
        objective: MaskedDistillation | FoldBack | None = None,
        rates: dict[str, float] | None = None,
    ) -> None:
        super().__init__(network, recipe, steps)
        self.objective, self.rates, self.stream = objective, rates or {}, Stream(network)
        self.layer = self.stream.depth
        if objective is not None:
            source = objective.teacher if isinstance(objective, FoldBack) else network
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
        objective, trace = self.objective, self.stream.lean_trace(images)
        logits = self.stream.logits(trace)
        if objective is None:
            return label_loss(logits, targets)
        with torch.no_grad():
            taught = self.teacher_stream.lean_trace(images, until=self.layer)
            wanted = self.teacher_stream.vector(taught, self.layer)
        vectors = self.stream.vector(trace, self.layer)
        if isinstance(objective, MaskedDistillation):
            masked = masked_loss(vectors, wanted, self.masks, targets)
            return label_loss(logits, targets) + objective.weight * masked
        teacher_logits = self.teacher_stream.logits(taught)
        return fold_back_loss(
            logits, teacher_logits, vectors, wanted, objective.temperature, objective.weight
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        backbone = self.network.backbone if isinstance(self.network, TwoPass) else self.network
        exempt = exempt_from_decay(backbone)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            rate = next((r for start, r in self.rates.items() if name.startswith(start)), self.recipe.peak_lr)
            decays = parameter.dim() > 1 and not name.endswith(exempt)
            groups.setdefault((rate, self.recipe.weight_decay if decays else 0.0), []).append(parameter)
        return [{"params": params, "lr": lr, "weight_decay": decay} for (lr, decay), params in groups.items()]
