"""A ready-made space: every combination of a few genes' choices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from random import Random
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import IMAGENET, Architecture, Geometry
from vitlab.spaces.budget import Budget
from vitlab.spaces.space import MAX_LISTED, MutationRates

Genes = tuple[Any, ...]


@dataclass(frozen=True)
class GridSpace:
    """`choices` maps fields of the architecture class `kind` to their values. `geometry` may be one of them.

    The genes in `block_genes` mutate at the rate for blocks, and the others at that for the shape.
    """

    name: str
    kind: Any
    choices: Mapping[str, Sequence[Any]]
    geometry: Geometry | None = IMAGENET
    block_genes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        choices = {
            gene: tuple(dict.fromkeys(tuple(each) if isinstance(each, list) else each for each in values))
            for gene, values in self.choices.items()
        }
        object.__setattr__(self, "choices", choices)
        if "geometry" in choices:
            object.__setattr__(self, "geometry", None)
        if not 1 <= self.size <= MAX_LISTED:
            raise VitlabError(f"has {self.size:,} architectures; a grid may have 1 to {MAX_LISTED:,}")

    @property
    def family(self) -> str:
        return self.kind.family

    @property
    def size(self) -> int:
        return math.prod(map(len, self.choices.values()))

    def __contains__(self, arch: Architecture) -> bool:
        if arch.family != self.family:
            return False
        genes = self.genes_of(arch)
        pairs = zip(genes, self.choices.values(), strict=True)
        return all(gene in values for gene, values in pairs) and self.member(genes) == arch

    def __iter__(self) -> Iterator[Architecture]:
        return map(self.member, product(*self.choices.values()))

    def genes_of(self, arch: Architecture) -> Genes:
        return tuple(getattr(arch, gene) for gene in self.choices)

    def member(self, genes: Sequence[Any]) -> Architecture:
        return self.kind(**{"geometry": self.geometry} | dict(zip(self.choices, genes, strict=True)))

    def draw(self, rng: Random) -> Architecture:
        return self.member([rng.choice(values) for values in self.choices.values()])

    def mutate(self, parent: Architecture, rates: MutationRates, rng: Random) -> Architecture:
        chances = [rates.block if gene in self.block_genes else rates.shape for gene in self.choices]
        options = zip(self.genes_of(parent), self.genes_of(self.draw(rng)), chances, strict=True)
        return self.member([fresh if rng.random() < chance else own for own, fresh, chance in options])

    def cross(self, first: Architecture, second: Architecture, rng: Random) -> Architecture:
        pairs = zip(self.genes_of(first), self.genes_of(second), strict=True)
        return self.member([rng.choice(pair) for pair in pairs])

    def extremes(self) -> Iterator[Architecture]:
        return iter(self)

    def repairer(self, budget: Budget) -> "GridRepairer":
        return GridRepairer(self, budget)


class GridRepairer:
    def __init__(self, space: GridSpace, budget: Budget) -> None:
        self.space = space
        self._members = list(filter(budget.admits, space))
        self._places = {space.genes_of(arch): place for place, arch in enumerate(self._members)}

    def founders(self, rng: Random) -> Iterator[Architecture]:
        yield from rng.sample(self._members, len(self._members))

    def repair(self, arch: Architecture, rng: Random) -> Architecture:
        """Return a member within the budget that differs from `arch` in the fewest genes."""
        genes, choices = self.space.genes_of(arch), list(self.space.choices.values())
        if genes in self._places:
            return self._members[self._places[genes]]
        for changes in range(1, len(genes)):
            nearest = {
                self._places[other]
                for free in combinations(range(len(genes)), changes)
                for other in product(*(choices[i] if i in free else [gene] for i, gene in enumerate(genes)))
                if other in self._places
            }
            if nearest:
                return self._members[rng.choice(sorted(nearest))]
        return rng.choice(self._members)
