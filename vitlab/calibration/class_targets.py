"""A variant of the dimension stage without masks or a teacher: all images of a class get one target."""

from dataclasses import dataclass

import torch
from torch import Tensor

CLASS_IMAGES = 100  # the most that one mean is taken over


@dataclass(frozen=True, eq=False)
class ClassTargets:
    """The vector that the head reads learns its class's target, by `weight` times the mean squared error."""

    targets: Tensor  # [classes, dimensions]
    weight: float = 1.0


def class_targets(vectors: Tensor, labels: Tensor, classes: int, weight: float) -> ClassTargets:
    """Return the class means of `vectors` [images, dimensions] as targets.

    The error counts in units of the vectors' variance, so that one `weight` suits backbones of any scale.
    """
    centre = vectors.double().mean(0)
    centred, counts = vectors - centre, labels.bincount(minlength=classes).clamp(min=1)
    means = torch.zeros(classes, len(centre)).double().index_add(0, labels, centred) / counts[:, None]
    return ClassTargets((centre + means).float(), weight / (float(centred.square().mean()) or 1))
