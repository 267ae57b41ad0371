"""Search spaces: the choices that each gene of an architecture has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import ClassVar

from vitlab.spaces.architecture import AUTOFORMERS, Architecture, AutoFormerArch, Geometry, PitArch
from vitlab.spaces.shapes import block_shapes


def uniform_arch(
    width: int, depth: int, heads: int, mlp_ratio: float, geometry: Geometry, family: str = "autoformer"
) -> AutoFormerArch:
    return AUTOFORMERS[family](width, (heads,) * depth, (mlp_ratio,) * depth, geometry)


def enclosing_arch(archs: Iterable[AutoFormerArch]) -> AutoFormerArch:
    """The smallest uniform network of which all `archs`, of one family and geometry, are slices."""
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
    """Whether every tensor of `arch` is the leading part of one of `supernet`'s."""
    return (
        (arch.family, arch.geometry) == (supernet.family, supernet.geometry)
        and arch.embed_dim <= supernet.embed_dim
        and arch.depth <= supernet.depth
        and all(
            part.attention <= whole.attention and part.hidden <= whole.hidden
            for part, whole in zip(block_shapes(arch), block_shapes(supernet), strict=False)
        )
    )


@dataclass(frozen=True)
class AutoFormerSpace:
    """The choices for each gene of an AutoFormer, in ascending order."""

    name: str
    embed_dim: tuple[int, ...]
    depth: tuple[int, ...]
    num_heads: tuple[int, ...]
    mlp_ratio: tuple[float, ...]
    supernet: AutoFormerArch

    @property
    def family(self) -> str:
        return self.supernet.family

    @property
    def geometry(self) -> Geometry:
        return self.supernet.geometry

    @property
    def block_choices(self) -> list[tuple[int, float]]:
        return list(product(self.num_heads, self.mlp_ratio))

    @property
    def size(self) -> int:
        return len(self.embed_dim) * sum(len(self.block_choices) ** depth for depth in self.depth)

    def __contains__(self, arch: Architecture) -> bool:
        return (
            isinstance(arch, AutoFormerArch)
            and (arch.family, arch.geometry) == (self.family, self.geometry)
            and arch.embed_dim in self.embed_dim
            and arch.depth in self.depth
            and set(arch.num_heads) <= set(self.num_heads)
            and set(arch.mlp_ratio) <= set(self.mlp_ratio)
        )

    def __iter__(self) -> Iterator[AutoFormerArch]:
        for width, depth in product(self.embed_dim, self.depth):
            for blocks in product(self.block_choices, repeat=depth):
                yield self.build(width, blocks)

    def build(self, width: int, blocks: Iterable[tuple[int, float]]) -> AutoFormerArch:
        heads, ratios = zip(*blocks, strict=True)
        return type(self.supernet)(width, heads, ratios, self.geometry)

    def draw(self, rng: Random) -> AutoFormerArch:
        width, depth = rng.choice(self.embed_dim), rng.choice(self.depth)
        return self.build(width, rng.choices(self.block_choices, k=depth))

    def extremes(self) -> Iterator[AutoFormerArch]:
        """Yield the uniform members, among which any sum over blocks is least and greatest."""
        for width, depth, block in product(self.embed_dim, self.depth, self.block_choices):
            yield uniform_arch(width, depth, *block, self.geometry, self.family)


@dataclass(frozen=True)
class PitSpace:
    """Depths and heads are chosen as whole triples, one entry a stage."""

    family: ClassVar[str] = PitArch.family

    name: str
    base_dim: tuple[int, ...]
    depths: tuple[tuple[int, ...], ...]
    num_heads: tuple[tuple[int, ...], ...]
    mlp_ratio: tuple[float, ...]
    geometry: Geometry

    @property
    def size(self) -> int:
        return len(self.base_dim) * len(self.depths) * len(self.num_heads) * len(self.mlp_ratio)

    def __contains__(self, arch: Architecture) -> bool:
        return (
            isinstance(arch, PitArch)
            and arch.geometry == self.geometry
            and arch.base_dim in self.base_dim
            and arch.depths in self.depths
            and arch.num_heads in self.num_heads
            and arch.mlp_ratio in self.mlp_ratio
        )

    def __iter__(self) -> Iterator[PitArch]:
        for genes in product(self.base_dim, self.depths, self.num_heads, self.mlp_ratio):
            yield PitArch(*genes, self.geometry)

    def draw(self, rng: Random) -> PitArch:
        pick = rng.choice
        return PitArch(
            pick(self.base_dim), pick(self.depths), pick(self.num_heads), pick(self.mlp_ratio), self.geometry
        )

    def extremes(self) -> Iterator[PitArch]:
        return iter(self)


Space = AutoFormerSpace | PitSpace
