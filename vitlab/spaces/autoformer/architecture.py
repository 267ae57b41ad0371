"""AutoFormer's architectures: their genes, block shapes and costs, and which are slices of which."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import (
    IMAGENET,
    MAX_DEPTH,
    MAX_HEADS,
    MAX_WIDTH,
    Architecture,
    Geometry,
    hidden_width,
    joined,
    ratio,
    store_fields,
    whole_number,
)
from vitlab.spaces.shapes import BlockShape, Costs, CostsByBlock, plain_block_costs

HEAD_WIDTH = 64
MAX_RELATIVE_DISTANCE = 14
RELATIVE_TABLE_ROWS = 2 * MAX_RELATIVE_DISTANCE + 2  # row 0 is the class token's


@cache
def _block_shape(family: str, tokens: int, width: int, heads: int, mlp_ratio: float) -> BlockShape:
    attention = HEAD_WIDTH * heads if family == AutoFormerArch.family else width
    return BlockShape(family, tokens, width, heads, attention, hidden_width(width, mlp_ratio))


@cache
def _block_costs(shape: BlockShape) -> Costs:
    """Return a plain block's costs with those of four tables of relative positions."""
    plain, rows = plain_block_costs(shape), 4 * RELATIVE_TABLE_ROWS
    # FLOPs follow AutoFormer's own convention, which its benchmarks store. It counts the class token twice.
    tokens = shape.tokens + 1
    relative = ((4 * MAX_RELATIVE_DISTANCE + 1) * tokens**2 + tokens * shape.attention) // 2
    return Costs(
        plain.params + rows * HEAD_WIDTH,
        plain.macs + shape.tokens * shape.attention * rows,
        plain_block_costs(shape._replace(tokens=tokens)).macs + 2 * tokens * shape.width + relative,
    )


@dataclass(frozen=True, order=True, slots=True)
class AutoFormerArch(CostsByBlock):
    """One width, and each block's heads and MLP ratio."""

    family: ClassVar[str] = "autoformer"
    block_costs = staticmethod(_block_costs)

    embed_dim: int
    num_heads: tuple[int, ...]
    mlp_ratio: tuple[float, ...]
    geometry: Geometry = IMAGENET

    def __post_init__(self) -> None:
        store_fields(
            self,
            embed_dim=whole_number("embed_dim", self.embed_dim, MAX_WIDTH),
            num_heads=tuple([whole_number("num_heads", heads, MAX_HEADS) for heads in self.num_heads]),
            mlp_ratio=tuple(map(ratio, self.mlp_ratio)),
        )
        if len(self.num_heads) != len(self.mlp_ratio):
            raise VitlabError(
                f"num_heads has {len(self.num_heads)} entries and mlp_ratio {len(self.mlp_ratio)}; "
                "give one of each for every block"
            )
        whole_number("the depth", self.depth, MAX_DEPTH)
        if hidden_width(self.embed_dim, min(self.mlp_ratio)) < 1:
            raise VitlabError(f"mlp_ratio {min(self.mlp_ratio)} leaves an MLP without channels")

    @property
    def widths(self) -> tuple[int, ...]:
        """The width of each stage. An AutoFormer has one stage."""
        return (self.embed_dim,)

    @property
    def grids(self) -> tuple[int, ...]:
        """The side of each stage's patch grid."""
        return (self.geometry.img_size // self.geometry.patch_size,)

    @property
    def depth(self) -> int:
        return len(self.num_heads)

    @property
    def blocks(self) -> tuple[tuple[int, float], ...]:
        """Each block's heads and MLP ratio."""
        return tuple(zip(self.num_heads, self.mlp_ratio, strict=True))

    @property
    def shapes(self) -> list[BlockShape]:
        family, tokens, width = self.family, self.grids[0] ** 2 + 1, self.embed_dim
        return [_block_shape(family, tokens, width, heads, ratio) for heads, ratio in self.blocks]

    @property
    def trunk_costs(self) -> Costs:
        width, patches, classes = self.embed_dim, self.grids[0] ** 2, self.geometry.num_classes
        stem, head = 3 * self.geometry.patch_size**2 * width, classes * width
        vectors = patches + 5  # the positions, the class token and its own, the stem's bias, the final norm
        macs = patches * stem + head
        flops = width + patches * stem + (patches + 1) * width // 2 + (patches + 1) * head
        is_own = self.family == AutoFormerArch.family
        return Costs(stem + vectors * width + head + classes, macs, flops if is_own else macs)

    @property
    def text(self) -> str:
        """The canonical line, such as `autoformer:d192:h3-4:r3.5-4`."""
        genes = f"d{self.embed_dim}:h{joined(self.num_heads)}:r{joined(self.mlp_ratio)}"
        return f"{self.family}:{genes}{self.geometry.suffix}"


class VitBenchArch(AutoFormerArch):
    """ViT-Bench-101's network for the same genes: the heads divide the width, and no position is relative."""

    __slots__ = ()
    family = "vitbench"
    block_costs = staticmethod(plain_block_costs)

    def __post_init__(self) -> None:
        super().__post_init__()
        for heads in self.num_heads:
            if self.embed_dim % heads:
                raise VitlabError(
                    f"in ViT-Bench's network the heads share the width, and {heads} do not divide "
                    f"{self.embed_dim}"
                )


# The families that have AutoFormer's genes.
AUTOFORMERS = {kind.family: kind for kind in (AutoFormerArch, VitBenchArch)}


def as_family(arch: Architecture, family: str) -> Architecture:
    """Return the architecture of `family` with the genes of `arch`, or `arch` if it has other genes."""
    if not isinstance(arch, AutoFormerArch):
        return arch
    return AUTOFORMERS[family](arch.embed_dim, arch.num_heads, arch.mlp_ratio, arch.geometry)


def uniform_arch(
    width: int, depth: int, heads: int, mlp_ratio: float, geometry: Geometry, family: str = "autoformer"
) -> AutoFormerArch:
    return AUTOFORMERS[family](width, (heads,) * depth, (mlp_ratio,) * depth, geometry)


def enclosing_arch(archs: Iterable[AutoFormerArch]) -> AutoFormerArch:
    """Return the smallest uniform network of which all `archs`, of one family and geometry, are slices."""
    archs = list(archs)
    heads_add_weights = archs[0].family == AutoFormerArch.family
    return uniform_arch(
        max(arch.embed_dim for arch in archs),
        max(arch.depth for arch in archs),
        max(max(arch.num_heads) for arch in archs) if heads_add_weights else 1,
        max(max(arch.mlp_ratio) for arch in archs),
        archs[0].geometry,
        archs[0].family,
    )


def is_slice(arch: AutoFormerArch, supernet: AutoFormerArch) -> bool:
    """Return whether every tensor of `arch` is the leading part of one of `supernet`'s."""
    return (
        (arch.family, arch.geometry) == (supernet.family, supernet.geometry)
        and arch.embed_dim <= supernet.embed_dim
        and arch.depth <= supernet.depth
        and all(
            part.attention <= whole.attention and part.hidden <= whole.hidden
            for part, whole in zip(arch.shapes, supernet.shapes, strict=False)
        )
    )
