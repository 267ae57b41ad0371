"""Which dimensions each class keeps."""

from typing import Any, NamedTuple

import torch
from lightning import Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, StackDataset, default_collate

from vitlab.calibration.class_relevance import ClassRelevance, class_relevance
from vitlab.calibration.settings import DimensionSettings
from vitlab.models.two_pass import Stream


class Masks(NamedTuple):
    layer: int
    masks: Tensor  # bool [classes, dimensions]
    relevance: Tensor  # [classes, dimensions]: the class means
    images: Tensor  # [classes]: how many images each mean is of
    confident: Tensor  # [classes]: how many of those were above the threshold


def kept_dimensions(relevance: Tensor, images: Tensor, rule: str = "top", keep: float = 0.4) -> Tensor:
    """Return masks, bool [classes, dimensions]. A class without images keeps all; ties go to the earlier."""
    if rule == "mean":
        exact = relevance.double()
        masks = exact >= exact.mean(1, keepdim=True)
    else:
        ranks = relevance.argsort(dim=1, descending=True, stable=True).argsort(1)
        masks = ranks < max(1, round(keep * relevance.shape[1]))
    return masks | (images == 0)[:, None]


def masks_at(found: ClassRelevance, layer: int, settings: DimensionSettings) -> Masks:
    mean = found.mean[:, found.layers.index(layer)]
    masks = kept_dimensions(mean, found.images, settings.rule, settings.keep)
    return Masks(layer, masks, mean, found.images, found.confident)


def class_masks(
    network: nn.Module, dataset: Any, trainer: Trainer, *, classes: int, batch_size: int = 64, **settings: Any
) -> Masks:
    """Return each class's mask, from a data set of (image, label).

    `settings` are those of `calibration.dim`.
    """
    chosen = DimensionSettings(**settings)
    layer = chosen.layer_within(Stream(network).depth)
    indices: Any = range(len(dataset))
    loader: DataLoader[Any] = DataLoader(StackDataset(dataset, indices), batch_size, collate_fn=_collate)
    found = class_relevance(network, loader, trainer, classes=classes, layers=[layer], settings=chosen)
    return masks_at(found, layer, chosen)


def _collate(samples: list[tuple[tuple[Tensor, int], int]]) -> Any:
    return default_collate([(image, label, index) for (image, label), index in samples])


def shuffled(masks: Tensor, seed: int) -> Tensor:
    """Return for each class a random mask of the same size."""
    order = torch.rand(masks.shape, generator=torch.Generator().manual_seed(seed)).argsort(1)
    return masks.gather(1, order)
