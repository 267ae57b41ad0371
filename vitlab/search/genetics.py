"""A space's mutation and crossover, kept within a budget."""

from collections.abc import Iterator
from random import Random

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget
from vitlab.spaces.space import MutationRates, Repairable, Repairer, Space


class _Rejecter:
    """Stands in for the repairer that a space lacks: what is outside the budget is dropped."""

    def __init__(self, space: Space, budget: Budget) -> None:
        self.space, self.budget = space, budget

    def founders(self, rng: Random) -> Iterator[Architecture | None]:
        while True:
            yield self.repair(self.space.draw(rng), rng)

    def repair(self, arch: Architecture, rng: Random) -> Architecture | None:
        return arch if self.budget.admits(arch) else None


class Genetics:
    """Draws, mutates and crosses architectures.

    Each method gives members within the budget, or None for a try that failed.
    """

    def __init__(self, space: Space, budget: Budget) -> None:
        self.space = space
        self._repairer: Repairer = (
            space.repairer(budget) if isinstance(space, Repairable) else _Rejecter(space, budget)
        )

    def founders(self, rng: Random) -> Iterator[Architecture | None]:
        return self._repairer.founders(rng)

    def mutate(self, parent: Architecture, rates: MutationRates, rng: Random) -> Architecture | None:
        return self._repairer.repair(self.space.mutate(parent, rates, rng), rng)

    def cross(self, first: Architecture, second: Architecture, rng: Random) -> Architecture | None:
        return self._repairer.repair(self.space.cross(first, second, rng), rng)
