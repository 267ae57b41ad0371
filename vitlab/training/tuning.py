"""Fine-tuning a pretrained network on pictures that already have its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn

from vitlab.data.pixels import beside
from vitlab.data.squares import grey_pixels
from vitlab.training.classifier import ClassifierModule, exempt_from_decay
from vitlab.training.losses import label_loss
from vitlab.training.recipe import Recipe

SHIFT = 1 / 6  # of the shorter side, in each direction
USUAL_WEIGHT = 0.05  # the root mean square of a supervised ViT's matrices


def rate_share(blocks: nn.Module) -> float:
    """Return the share of the recipe's rate that suits these pretrained blocks.

    Adam's steps do not depend on the size of a weight, so the usual rate would wipe out small ones, such as
    DINOv2's.
    """
    weights = torch.cat([weight.detach().flatten() for weight in blocks.parameters() if weight.ndim == 2])
    return min(1, round(float(weights.square().mean().sqrt()) / USUAL_WEIGHT, 3))


class FlipsAndShifts:
    """The augmentation of `TrainingData`, for images whose label is their row in `targets`."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], flip: float, targets: Tensor) -> None:
        self.flip, self.targets = flip, targets
        self._moved: Tensor | None = None  # the targets, on the device
        self._mean, self._std = (255 * torch.tensor(values)[:, None, None] for values in (mean, std))

    def picture(self, image: Image.Image) -> Tensor:
        """Return uint8 [channels, height, width]. The border that a shift uncovers is mirrored."""
        most, own = round(SHIFT * min(image.size)), image if len(self._mean) == 3 else grey_pixels(image)
        padded = np.pad(np.asarray(own), ((most, most), (most, most), (0, 0)), "reflect")
        top, left = np.random.randint(2 * most + 1, size=2)
        pixels = padded[top : top + image.height, left : left + image.width]
        return torch.from_numpy((pixels[:, ::-1] if np.random.rand() < self.flip else pixels).copy()).permute(
            2, 0, 1
        )

    def batch(self, pictures: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        images = (pictures - beside(self._mean, pictures)) / beside(self._std, pictures)
        if self._moved is None or self._moved.device != rows.device:
            self._moved = self.targets.to(rows.device)
        return images, self._moved[rows]

    def __getstate__(self) -> dict[str, Any]:
        """Leave a GPU's tensor out of the copy that an image decoder gets."""
        return vars(self) | {"_moved": None}


def tuning_targets(labels: Tensor, classes: int, smoothing: float, taught: Tensor | None) -> Tensor:
    """Return [images, classes] probabilities, followed by a teacher's features if there are any."""
    shares = F.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    return shares if taught is None else torch.cat([shares, taught], 1)


class TuningModule(ClassifierModule):
    """Each layer learns at `layer_decay` times the rate of the one above.

    With an `adapter`, which maps the vector that the head reads to the teacher's features, the loss adds
    `weight` times their mean squared error.
    """

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        steps: int,
        layer_decay: float = 1,
        adapter: nn.Linear | None = None,
        weight: float = 1,
    ) -> None:
        super().__init__(network, recipe, steps)
        self.layer_decay, self.adapter, self.weight = layer_decay, adapter, weight

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        if self.adapter is None:
            return label_loss(self.network(images), targets)
        network: Any = self.network
        features = network.features(images)
        shares, wanted = targets.split([network.head.out_features, self.adapter.out_features], 1)
        return label_loss(network.head(features), shares) + self.weight * F.mse_loss(
            self.adapter(features), wanted
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups = param_groups_layer_decay(
            self.network,
            self.recipe.weight_decay,
            exempt_from_decay(self.network),
            layer_decay=self.layer_decay,
        )
        groups += [{"params": list(self.adapter.parameters()), "weight_decay": 0}] if self.adapter else []
        return sorted(groups, key=lambda group: -group.get("lr_scale", 1))  # the first group's rate is logged
