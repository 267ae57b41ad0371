"""An architecture as a list of block shapes, and quantities that add up over them."""

from collections.abc import Callable
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from vitlab.spaces.architecture import (
    HEAD_WIDTH,
    Architecture,
    AutoFormerArch,
    PitArch,
    hidden_width,
)

Amount = TypeVar("Amount", int, float)


class BlockShape(NamedTuple):
    """All that a block's costs and feature sizes depend on."""

    family: str
    tokens: int
    width: int  # D
    heads: int  # H
    attention: int  # A
    hidden: int  # M


def patch_grids(arch: Architecture) -> tuple[int, ...]:
    """The side of the patch grid in each stage; AutoFormer has one stage."""
    size, patch = arch.geometry.img_size, arch.geometry.patch_size
    if isinstance(arch, AutoFormerArch):
        return (size // patch,)
    first = (size - patch) // (patch // 2) + 1
    return first, -(-first // 2), -(-first // 4)


def autoformer_block(like: AutoFormerArch, width: int, heads: int, mlp_ratio: float) -> BlockShape:
    """In the family and geometry of `like`."""
    return _autoformer_block(like.family, patch_grids(like)[0], width, heads, mlp_ratio)


@cache
def _autoformer_block(family: str, grid: int, width: int, heads: int, mlp_ratio: float) -> BlockShape:
    attention = HEAD_WIDTH * heads if family == AutoFormerArch.family else width
    return BlockShape(family, grid**2 + 1, width, heads, attention, hidden_width(width, mlp_ratio))


def pit_stage_blocks(arch: PitArch) -> list[BlockShape]:
    """The one block shape of each stage."""
    return [
        BlockShape(arch.family, grid**2 + 1, width, heads, width, hidden_width(width, arch.mlp_ratio))
        for grid, width, heads in zip(patch_grids(arch), arch.widths, arch.num_heads, strict=True)
    ]


def block_shapes(arch: Architecture) -> list[BlockShape]:
    if isinstance(arch, AutoFormerArch):
        (grid,), width, family = patch_grids(arch), arch.embed_dim, arch.family
        return [_autoformer_block(family, grid, width, heads, ratio) for heads, ratio in arch.blocks]
    stages = zip(pit_stage_blocks(arch), arch.depths, strict=True)
    return [shape for shape, depth in stages for _ in range(depth)]


class BlockSum(Generic[Amount]):
    """A quantity made of one term for each block and one for the rest of the network, its trunk.

    Costs and the closed-form scores are all of this kind. An AutoFormer's trunk depends on its width
    and geometry alone.
    """

    def __init__(
        self, trunk: Callable[[Architecture], Amount], block: Callable[[BlockShape], Amount]
    ) -> None:
        self.trunk: Callable[[Architecture], Amount] = trunk
        self.block: Callable[[BlockShape], Amount] = cache(block)

    def __call__(self, arch: Architecture) -> Amount:
        # Sorted, so that the order of the blocks cannot break a tie through rounding.
        return sum(sorted(map(self.block, block_shapes(arch))), self.trunk(arch))
