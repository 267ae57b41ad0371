"""Parameters, FLOPs and multiply-accumulates of an architecture, without building it."""

from itertools import pairwise

from vitlab.spaces.architecture import (
    HEAD_WIDTH,
    MAX_RELATIVE_DISTANCE,
    RELATIVE_TABLE_ROWS,
    Architecture,
    AutoFormerArch,
)
from vitlab.spaces.shapes import BlockShape, BlockSum, patch_grids

POOLING_KERNEL = 9  # PiT pools with a 3×3 convolution that reads one channel


def _patch_values(arch: Architecture) -> int:
    return 3 * arch.geometry.patch_size**2


def _trunk_params(arch: Architecture) -> int:
    widths, patches = arch.widths, patch_grids(arch)[0] ** 2
    positions = patches + 1 if isinstance(arch, AutoFormerArch) else patches
    stem = (_patch_values(arch) + 1 + positions + 1) * widths[0]  # weight, bias, positions, class token
    pooling = sum((POOLING_KERNEL + before + 2) * after for before, after in pairwise(widths))
    return stem + pooling + 2 * widths[-1] + (widths[-1] + 1) * arch.geometry.num_classes


def _block_params(shape: BlockShape) -> int:
    family, _, width, _, attention, hidden = shape
    tables = 4 * RELATIVE_TABLE_ROWS * HEAD_WIDTH if family == AutoFormerArch.family else 0
    return 4 * attention * width + 3 * attention + 2 * hidden * width + hidden + 6 * width + tables


def _trunk_macs(arch: Architecture) -> int:
    widths, grids = arch.widths, patch_grids(arch)
    pooling = sum(
        (grid**2 * POOLING_KERNEL + before) * after
        for grid, (before, after) in zip(grids[1:], pairwise(widths), strict=True)
    )
    return grids[0] ** 2 * _patch_values(arch) * widths[0] + pooling + widths[-1] * arch.geometry.num_classes


def _matrix_macs(tokens: int, shape: BlockShape) -> int:
    return tokens * (4 * shape.attention * shape.width + 2 * shape.hidden * shape.width) + (
        2 * tokens**2 * shape.attention
    )


def _block_macs(shape: BlockShape) -> int:
    table_rows = 4 * RELATIVE_TABLE_ROWS if shape.family == AutoFormerArch.family else 0
    return _matrix_macs(shape.tokens, shape) + shape.tokens * shape.attention * table_rows


def _trunk_flops(arch: Architecture) -> int:
    if arch.family != AutoFormerArch.family:
        return _trunk_macs(arch)
    (width,), patches = arch.widths, patch_grids(arch)[0] ** 2
    stem = width + patches * _patch_values(arch) * width + (patches + 1) * width // 2
    return stem + (patches + 1) * arch.geometry.num_classes * width


def _block_flops(shape: BlockShape) -> int:
    if shape.family != AutoFormerArch.family:
        return _block_macs(shape)
    tokens = shape.tokens + 1  # the published figures count the class token twice
    relative = ((4 * MAX_RELATIVE_DISTANCE + 1) * tokens**2 + tokens * shape.attention) // 2
    return 2 * tokens * shape.width + _matrix_macs(tokens, shape) + relative


count_params = BlockSum(_trunk_params, _block_params)
count_macs = BlockSum(_trunk_macs, _block_macs)
# AutoFormer's own convention, which its benchmarks store; for the other families, multiply-accumulates.
count_flops = BlockSum(_trunk_flops, _block_flops)
