"""A student learns a frozen teacher's logits, its feature maps (as in ViT-Bench), or both."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.functional import rgb_to_grayscale

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, blocks_of
from vitlab.models.features import block_outputs
from vitlab.models.model_spec import Preprocessing, Size, sides
from vitlab.models.probabilities import class_logits
from vitlab.models.seeding import seeded
from vitlab.training.classifier import ClassifierModule
from vitlab.training.losses import feature_loss, label_loss, logit_loss, resized
from vitlab.training.recipe import Recipe


class Teacher(nn.Module):
    """A frozen network that takes batches which are sized and normalised for the student."""

    network: Any
    scale: Tensor
    shift: Tensor

    def __init__(self, teacher: Classifier, student: Preprocessing, size: Size | None) -> None:
        """`size` is that of the images that the teacher sees. None is its own."""
        super().__init__()
        self.title, own = teacher.spec.title, teacher.spec.preprocessing
        if not teacher.spec.trained:
            raise VitlabError(
                f"the teacher {self.title} is untrained; valid choices: checkpoint=FILE from "
                "+experiment=retrain backbone.name=NAME, or backbone.name=NAME with backbone.pretrained=true"
            )
        self.network = teacher.network.eval().requires_grad_(False)
        self.size, self.is_grey = size or own.img_size, len(own.mean) == 1
        mean, std, own_mean, own_std = map(torch.tensor, (student.mean, student.std, own.mean, own.std))
        self.register_buffer("scale", (std / own_std)[:, None, None], persistent=False)
        self.register_buffer("shift", ((mean - own_mean) / own_std)[:, None, None], persistent=False)

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        return class_logits(self.network(self._own(images)))

    @torch.no_grad()
    def maps(self, images: Tensor, stages: Sequence[int]) -> list[Tensor]:
        """Return each stage's [batch, channels, rows, columns]."""
        needed = sorted(set(stages))
        maps = self.network.forward_intermediates(
            self._own(images), indices=needed, stop_early=True, intermediates_only=True
        )
        return [maps[needed.index(stage)] for stage in stages]

    def channels(self) -> list[int]:
        """Return the number of channels of each stage."""
        with self._trial("feature maps", "a timm CNN, such as resnet18, or recipe=distill_logits") as image:
            return [
                maps.shape[1] for maps in self.network.forward_intermediates(image, intermediates_only=True)
            ]

    def check_logits(self) -> None:
        with self._trial("logits", "null, for the teacher's own size") as image:
            self.network(image)

    def _own(self, images: Tensor) -> Tensor:
        own = resized(images, self.size) * self.scale + self.shift
        return rgb_to_grayscale(own) if self.is_grey else own

    @contextmanager
    def _trial(self, output: str, choices: str) -> Iterator[Tensor]:
        try:
            yield torch.zeros(1, 1 if self.is_grey else 3, *sides(self.size))
        except (AttributeError, AssertionError, RuntimeError, ValueError, TypeError, VitlabError) as error:
            raise VitlabError(
                f"the teacher {self.title} gives no {output} at "
                f"recipe.distillation.teacher_size={self.size}; valid choices: {choices}"
            ) from error


class DistillationModule(ClassifierModule):
    """The loss mixes cross-entropy with the logit loss, and adds the weighted feature losses.

    `columns` has the position of the teacher's logit for each of the student's classes. None: the same.
    """

    columns: Tensor | None

    def __init__(
        self,
        student: Classifier,
        teacher: Classifier,
        recipe: Recipe,
        steps: int,
        seed: int = 0,
        columns: Sequence[int] | None = None,
    ) -> None:
        super().__init__(student.network, recipe, steps)
        if recipe.distillation is None:
            raise VitlabError("recipe.distillation is missing")
        self.settings = settings = recipe.distillation
        self.teacher = Teacher(teacher, student.spec.preprocessing, settings.teacher_size)
        # As a list, it would be copied to the device in every step.
        self.register_buffer("columns", None if columns is None else torch.tensor(columns), persistent=False)
        if settings.logit_weight:
            self.teacher.check_logits()
        channels, blocks = (self.teacher.channels(), blocks_of(student)) if settings.blocks else ([], [])
        self.stages = _positions(
            "stages", settings.stages, len(channels), f"the teacher {teacher.spec.title}"
        )
        chosen = _positions("blocks", settings.blocks, len(blocks), f"the student {student.spec.title}")
        self._blocks = [blocks[index][0] for index in chosen]
        self._patch = student.spec.arch.geometry.patch_size if student.spec.arch else 1
        with seeded(seed):
            self.adapters = nn.ModuleList(
                nn.Conv2d(blocks[index][1], channels[stage], 1)
                for index, stage in zip(chosen, self.stages, strict=True)
            )

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        settings = self.settings
        with block_outputs(self._blocks) as tokens:
            logits = self.network(images)
        loss = label_loss(logits, targets)
        if share := settings.logit_weight:
            taught = self.teacher.logits(images)[:, slice(None) if self.columns is None else self.columns]
            loss = (1 - share) * loss + share * logit_loss(logits, taught, settings.temperature)
        for pair, wanted in enumerate(self.teacher.maps(images, self.stages) if self.stages else ()):
            patches = self._grid(tokens[pair], images)
            loss = loss + settings.weight * feature_loss(self.adapters[pair](patches), wanted)
        return loss

    def _grid(self, tokens: Tensor, images: Tensor) -> Tensor:
        """Return the patch tokens as maps [batch, width, rows, columns], without the class token."""
        rows = columns = math.isqrt(tokens.shape[1])
        if images.shape[2] != images.shape[3]:
            rows, columns = (side // self._patch for side in images.shape[2:])
        return tokens[:, -rows * columns :].mT.unflatten(2, (rows, columns))


def _positions(kind: str, wanted: Sequence[int], count: int, owner: str) -> list[int]:
    for position in wanted:
        if not -count <= position < count:
            raise VitlabError(
                f"recipe.distillation.{kind} holds {position}, but {owner} has {count} {kind}; "
                f"valid choices: 0 to {count - 1}, or -1 to -{count} from the end"
            )
    return [position % count for position in wanted]
