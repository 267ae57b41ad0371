"""How tokens change from layer to layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vitlab.models.layout import Layout
from vitlab.models.model_spec import Size, sides
from vitlab.models.token_feedback import similarity
from vitlab.models.two_pass import Trace

Pair = tuple[int, int]  # a layer, and the shallower one that it is compared with


def layer_pairs(layers: Sequence[int], depth: int) -> dict[str, list[Pair]]:
    """Return the layers to compare: each with the last, and each with the one before (0 is the embedding)."""
    shallow = [layer for layer in layers if layer < depth] or [depth - 1]
    return {
        "last": [(depth, layer) for layer in shallow],
        "neighbours": [(layer, layer - 1) for layer in layers],
    }


def similarity_maps(layout: Layout, trace: Trace, pairs: Sequence[Pair], img_size: Size) -> Tensor:
    """Return each patch's cosine with itself in another layer: [batch, pairs, rows, columns]."""
    maps = torch.stack([similarity(trace.tokens[deep], trace.tokens[shallow]) for deep, shallow in pairs], 1)
    patches = maps[..., layout.prefix_tokens :]
    rows = math.isqrt(patches.shape[-1]) if isinstance(img_size, int) else img_size[0] // layout.patch_size
    return patches.unflatten(-1, (rows, -1))


def covered_pixels(layout: Layout, grid: Sequence[int], img_size: Size) -> list[int]:
    """Return the height and width that the patches of `grid` cover.

    What is left at the right and the bottom is not seen.
    """
    return [min(side, count * layout.patch_size) for side, count in zip(sides(img_size), grid, strict=True)]
