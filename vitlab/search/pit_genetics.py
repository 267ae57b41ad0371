"""Mutation, crossover and repair of PiT architectures, whose four genes each cover the whole network."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from random import Random
from typing import Any

from vitlab.search.genetics import MutationRates
from vitlab.spaces.architecture import PitArch
from vitlab.spaces.budget import Budget
from vitlab.spaces.space import PitSpace


def _genes(arch: PitArch) -> tuple[Any, ...]:
    return arch.base_dim, arch.depths, arch.num_heads, arch.mlp_ratio


class PitGenetics:
    def __init__(self, space: PitSpace, budget: Budget) -> None:
        self.space = space
        self._admissible = {_genes(arch): arch for arch in space if budget.admits(arch)}
        self._choices = space.base_dim, space.depths, space.num_heads, space.mlp_ratio

    def founders(self, rng: Random) -> Iterator[PitArch]:
        yield from rng.sample(list(self._admissible.values()), len(self._admissible))

    def mutate(self, parent: PitArch, rates: MutationRates, rng: Random) -> PitArch:
        chances = rates.shape, rates.shape, rates.block, rates.block
        options = zip(_genes(parent), _genes(self.space.draw(rng)), chances, strict=True)
        return self._repair([fresh if rng.random() < chance else own for own, fresh, chance in options], rng)

    def cross(self, first: PitArch, second: PitArch, rng: Random) -> PitArch:
        return self._repair(
            [rng.choice(pair) for pair in zip(_genes(first), _genes(second), strict=True)], rng
        )

    def _repair(self, genes: Sequence[Any], rng: Random) -> PitArch:
        """An admissible architecture that differs in the fewest genes."""
        if arch := self._admissible.get(tuple(genes)):
            return arch
        for changes in range(1, len(genes)):
            nearest = {
                other
                for free in combinations(range(len(genes)), changes)
                for other in product(
                    *(self._choices[i] if i in free else [gene] for i, gene in enumerate(genes))
                )
                if other in self._admissible
            }
            if nearest:
                return self._admissible[rng.choice(sorted(nearest))]
        return rng.choice(list(self._admissible.values()))
