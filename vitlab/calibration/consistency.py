"""How alike the relevance of two images is, within a class and between classes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Consistency(NamedTuple):
    """The mean cosine of two images, [layers] each. NaN where there is no such pair."""

    within: Tensor
    between: Tensor


def consistency(vectors: Tensor, labels: Tensor) -> Consistency:
    """Return the mean cosines of `vectors` [images, layers, dimensions]."""
    directions = F.normalize(vectors.double(), dim=-1)
    _, members, counts = labels.unique(return_inverse=True, return_counts=True)
    sums = directions.new_zeros(len(counts), *directions.shape[1:]).index_add_(0, members, directions)
    # The squared length of a sum is the sum of all the products of two of its terms.
    own, same, every = (x.square().sum((0, 2)) for x in (directions, sums, sums.sum(0, keepdim=True)))
    within, between = counts.square().sum() - len(labels), len(labels) ** 2 - counts.square().sum()
    return Consistency(
        ((same - own) / within).where(within > 0, torch.nan),
        ((every - same) / between).where(between > 0, torch.nan),
    )
