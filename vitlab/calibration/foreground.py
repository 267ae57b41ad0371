"""Whether a map of patches is higher on an image's object than around it.

Every pixel has its patch's value. So a patch counts for each side by its share of that side's pixels, and no
threshold decides which patches are the object.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.stats import t as student
from torch import Tensor

CHANCE = 0.5


class Mean(NamedTuple):
    """A mean over images, with a 95% interval, which is unbounded for a single image."""

    value: float
    low: float
    high: float


class Concentration(NamedTuple):
    """One value for each image and map: [images, maps]."""

    contrast: Tensor  # the foreground's mean minus the background's
    auc: Tensor  # the chance that a foreground pixel is above a background pixel; ties count half
    control: Tensor  # the AUC under another image's mask, which is what a pattern fixed in place would score


def coverage(masks: Tensor, grid: Sequence[int], covered: Sequence[float] = (1.0, 1.0)) -> Tensor:
    """Return the foreground's share of each patch: [images, rows, columns].

    `masks` are bool [images, height, width], and the patches span the shares `covered` of those sides.
    """
    down, across = map(_overlap, masks.shape[1:], grid, covered)
    return down @ masks[:, : down.shape[1], : across.shape[1]].double() @ across.T


def _overlap(length: int, patches: int, covered: float) -> Tensor:
    """Return the share of each patch that each pixel makes up, along one side: [patches, pixels]."""
    side = round(covered * length)
    edges, pixels = torch.linspace(0, side, patches + 1, dtype=torch.float64)[:, None], torch.arange(side)
    return (edges[1:].minimum(pixels + 1) - edges[:-1].maximum(pixels)).clamp(min=0) * patches / side


def auc(maps: Tensor, shares: Tensor) -> Tensor:
    """Return the AUC [images, maps] of `maps` [images, maps, rows, columns] for the foreground `shares`."""
    values, order = maps.flatten(2).sort()
    inside = shares.flatten(1)[:, None].expand_as(order).gather(2, order)
    below = F.pad((1 - inside).cumsum(2), (1, 0))
    beaten = sum(below.gather(2, torch.searchsorted(values, values, right=tie)) for tie in (False, True)) / 2
    return (inside * beaten).sum(2) / (inside.sum(2) * below[..., -1])


def concentration(maps: Tensor, shares: Tensor) -> Concentration:
    def mean_under(weights: Tensor) -> Tensor:
        return torch.einsum("imrc,irc->im", maps.double(), weights / weights.sum((1, 2), keepdim=True))

    contrast = mean_under(shares) - mean_under(1 - shares)
    return Concentration(contrast, auc(maps, shares), auc(maps, shares.roll(1, 0)))


def mean_of(values: Tensor) -> Mean:
    """Return the mean of `values` [images], with Student's interval."""
    n, mean = len(values), float(values.mean())
    margin = float(student.ppf(0.975, n - 1)) * float(values.std()) / math.sqrt(n) if n > 1 else math.inf
    return Mean(mean, mean - margin, mean + margin)


def answer(found: Concentration) -> str:
    """Return whether the maps concentrate on the foreground, by each image's mean over its maps.

    A yes needs both measures, and must beat the control too, as objects are seldom in the corners. A no needs
    one measure against it, and neither in favour.
    """
    contrast, own, control = (values.mean(1) for values in found)
    signs = {_sign(contrast), _sign(own - CHANCE)}
    if signs == {1} and _sign(own - control) == 1:
        return "yes"
    return "no" if -1 in signs and 1 not in signs else "not measurably"


def _sign(values: Tensor) -> int:
    """Return the sign of the mean, or 0 if its interval includes 0."""
    found, rounding = mean_of(values), 1e-9
    return (found.low > rounding) - (found.high < -rounding)
