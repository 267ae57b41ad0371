"""ViT-Bench's distillation: a ViT's blocks learn to match the stages of a frozen CNN."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, blocks_of
from vitlab.models.model_spec import Preprocessing
from vitlab.models.seeding import seeded
from vitlab.training.classifier import ClassifierModule
from vitlab.training.recipe import Recipe


class Teacher(nn.Module):
    """Maps a batch that is normalised for the student to feature maps [batch, channels, side, side]."""

    network: Any
    scale: Tensor
    shift: Tensor

    def __init__(self, teacher: Classifier, student: Preprocessing, stages: Sequence[int], size: int) -> None:
        super().__init__()
        spec, own = teacher.spec, teacher.spec.preprocessing
        if not spec.trained:
            raise VitlabError(
                f"the teacher {spec.title} is untrained; valid choices: checkpoint=FILE from "
                "+experiment=retrain backbone.name=NAME, or backbone.name=NAME with backbone.pretrained=true"
            )
        network: Any = teacher.network.eval().requires_grad_(False)
        self.network = network
        self.size = size
        mean, std, own_mean, own_std = torch.tensor([student.mean, student.std, own.mean, own.std])
        self.register_buffer("scale", (std / own_std)[:, None, None], persistent=False)
        self.register_buffer("shift", ((mean - own_mean) / own_std)[:, None, None], persistent=False)
        try:
            maps = self.network.forward_intermediates(torch.zeros(1, 3, size, size), intermediates_only=True)
        except (AttributeError, AssertionError, RuntimeError, ValueError, TypeError) as error:
            raise VitlabError(
                f"the teacher {spec.title} gives no feature maps at recipe.distillation.teacher_size={size}; "
                "valid choices: a timm CNN, such as resnet18"
            ) from error
        self.stages = _positions("stages", stages, len(maps), f"the teacher {spec.title}")
        self.channels = [maps[stage].shape[1] for stage in self.stages]

    @torch.no_grad()
    def forward(self, images: Tensor) -> list[Tensor]:
        own, needed = _resized(images, self.size) * self.scale + self.shift, sorted(set(self.stages))
        maps = self.network.forward_intermediates(
            own, indices=needed, stop_early=True, intermediates_only=True
        )
        return [maps[needed.index(stage)] for stage in self.stages]


class DistillationModule(ClassifierModule):
    """The loss is cross-entropy plus a weight times the sum of the pairs' mean squared errors."""

    def __init__(
        self, student: Classifier, teacher: Classifier, recipe: Recipe, steps: int, seed: int = 0
    ) -> None:
        super().__init__(student.network, recipe, steps)
        if (settings := recipe.distillation) is None:
            raise VitlabError("recipe.distillation is missing")
        self.weight = settings.weight
        self.teacher = Teacher(teacher, student.spec.preprocessing, settings.stages, settings.teacher_size)
        blocks = blocks_of(student)
        chosen = _positions("blocks", settings.blocks, len(blocks), f"the student {student.spec.title}")
        self._blocks = [blocks[index][0] for index in chosen]
        with seeded(seed):
            self.adapters = nn.ModuleList(
                nn.Conv2d(blocks[index][1], channels, 1)
                for index, channels in zip(chosen, self.teacher.channels, strict=True)
            )

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        with _outputs(self._blocks) as tokens:
            loss = super().loss(images, targets)
        for pair, wanted in enumerate(self.teacher(images)):
            patches = tokens[pair][:, 1:].mT
            given = self.adapters[pair](patches.unflatten(2, (math.isqrt(patches.shape[2]), -1)))
            side = max(given.shape[-1], wanted.shape[-1])
            loss = loss + self.weight * F.mse_loss(_resized(given, side), _resized(wanted, side))
        return loss


@contextmanager
def _outputs(blocks: Sequence[nn.Module]) -> Iterator[dict[int, Tensor]]:
    """Filled with each block's [batch, tokens, width], by its place in `blocks`, as the network runs."""
    outputs: dict[int, Tensor] = {}

    def keep(place: int, block: nn.Module, inputs: Any, output: Tensor) -> None:
        outputs[place] = output

    with ExitStack() as hooks:
        for place, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(keep, place)))
        yield outputs


def _resized(maps: Tensor, side: int) -> Tensor:
    if maps.shape[-1] == side:
        return maps
    return F.interpolate(maps, (side, side), mode="bilinear", antialias=side < maps.shape[-1])


def _positions(kind: str, wanted: Sequence[int], count: int, owner: str) -> list[int]:
    for position in wanted:
        if not -count <= position < count:
            raise VitlabError(
                f"recipe.distillation.{kind} holds {position}, but {owner} has {count} {kind}; "
                f"valid choices: 0 to {count - 1}, or -1 to -{count} from the end"
            )
    return [position % count for position in wanted]
