"""AutoFormer's search spaces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from random import Random
from typing import Any, Self

from vitlab.spaces.architecture import Architecture, Geometry
from vitlab.spaces.autoformer import programme
from vitlab.spaces.autoformer.architecture import AutoFormerArch, is_slice
from vitlab.spaces.autoformer.cells import reachable_cells
from vitlab.spaces.autoformer.repair import BlockRepairer
from vitlab.spaces.budget import Budget
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import MutationRates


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

    @cached_property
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
            yield self.build(width, [block] * depth)

    def resized(
        self, blocks: Sequence[tuple[int, float]], depth: int, rng: Random
    ) -> list[tuple[int, float]]:
        """Return `blocks` cut to `depth`, or filled up to it with random ones."""
        return [*blocks[:depth], *rng.choices(self.block_choices, k=max(0, depth - len(blocks)))]

    def mutate(self, parent: AutoFormerArch, rates: MutationRates, rng: Random) -> AutoFormerArch:
        depth = rng.choice(self.depth) if rng.random() < rates.shape else parent.depth
        width = rng.choice(self.embed_dim) if rng.random() < rates.shape else parent.embed_dim
        blocks = [
            (
                rng.choice(self.num_heads) if rng.random() < rates.block else heads,
                rng.choice(self.mlp_ratio) if rng.random() < rates.block else ratio,
            )
            for heads, ratio in self.resized(parent.blocks, depth, rng)
        ]
        return self.build(width, blocks)

    def cross(self, first: AutoFormerArch, second: AutoFormerArch, rng: Random) -> AutoFormerArch:
        parents = first, second
        blocks = []
        for index in range(rng.choice(parents).depth):
            donors = [parent for parent in parents if index < parent.depth]
            blocks.append((rng.choice(donors).num_heads[index], rng.choice(donors).mlp_ratio[index]))
        return self.build(rng.choice(parents).embed_dim, blocks)

    def repairer(self, budget: Budget) -> BlockRepairer:
        return BlockRepairer(self, budget)

    def can_meet(self, budget: Budget) -> bool:
        return any(programme.any_member(cell, budget) for cell in reachable_cells(self, budget))

    def contenders(self, budget: Budget, objective: BlockSum[Any], gap: float = 0) -> list[Architecture]:
        return programme.contenders(reachable_cells(self, budget), budget, objective, gap)

    @property
    def largest_member(self) -> AutoFormerArch:
        return self.build(self.embed_dim[-1], [self.block_choices[-1]] * self.depth[-1])

    def holds(self, arch: Architecture) -> bool:
        return isinstance(arch, AutoFormerArch) and is_slice(arch, self.supernet)

    def with_geometry(self, geometry: Geometry) -> Self:
        return replace(self, supernet=replace(self.supernet, geometry=geometry))
