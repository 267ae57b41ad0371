"""How tokens change from layer to layer, and how alike the relevance of two images is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vitlab.calibration.feedback import similarity
from vitlab.calibration.layouts import AutoFormerLayout, Layout
from vitlab.calibration.stream import Trace

Pair = tuple[int, int]  # a layer, and the shallower one that it is compared with


class Consistency(NamedTuple):
    """The mean cosine of two images, [layers] each. NaN where there is no such pair."""

    within: Tensor
    between: Tensor


def layer_pairs(layers: Sequence[int], depth: int) -> dict[str, list[Pair]]:
    """S(L, l), without S(L, L), which is 1 everywhere; and S(l, l - 1), layer 0 being the embedding."""
    shallow = [layer for layer in layers if layer < depth] or [depth - 1]
    return {
        "last": [(depth, layer) for layer in shallow],
        "neighbours": [(layer, layer - 1) for layer in layers],
    }


def similarity_maps(layout: Layout, trace: Trace, pairs: Sequence[Pair]) -> Tensor:
    """Each patch's cosine with itself in another layer: [batch, pairs, rows, columns]."""
    maps = torch.stack([similarity(trace.tokens[deep], trace.tokens[shallow]) for deep, shallow in pairs], 1)
    patches = maps[..., layout.prefix_tokens :]
    return patches.unflatten(-1, (math.isqrt(patches.shape[-1]), -1))


def covered_pixels(layout: Layout, grid: int, img_size: int) -> int:
    """The side of the square that the patches cover. What is left at the right and the bottom is not seen."""
    network: Any = getattr(layout, "network")  # noqa: B009 (each layout has its own type of network)
    if isinstance(layout, AutoFormerLayout):
        return grid * network.arch.geometry.patch_size
    return min(img_size, grid * network.patch_embed.feat_ratio())


def consistency(vectors: Tensor, labels: Tensor) -> Consistency:
    """`vectors` is [images, layers, dimensions]."""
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
