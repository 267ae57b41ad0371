"""How each search chooses its next generation.

A strategy keeps no state of its own. The archive and the generator are all that a checkpoint needs.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from random import Random
from typing import Any, Protocol

from vitlab.errors import VitlabError
from vitlab.search.archive import Archive, Trial
from vitlab.search.genetics import Genetics
from vitlab.search.optimum import can_be_met, optimum
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import ENUMERABLE, Budget, Cost
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import FillsBudget, MutationRates, Space, all_members

# Fruitless tries in a row, before a source of candidates counts as dry.
BREEDING_TRIES, FOUNDING_TRIES = 200, 3000


class Strategy(Protocol):
    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        """Return the next generation, new and within the budget, or nothing if no more can be found."""


def check_budget(space: Space, budget: Budget) -> None:
    """Refuse a budget that no member meets, even if each limit alone is within reach."""
    budget.check(space)
    if not can_be_met(space, budget):
        raise budget.refusal(space, f"no architecture meets {budget}")


class _Generation:
    """Collects candidates that neither the archive nor this generation has."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.members: dict[Architecture, None] = {}

    def fill(self, size: int, candidates: Iterable[Architecture | None], tries: int) -> None:
        source, fruitless = iter(candidates), 0
        while len(self.members) < size and fruitless < tries:
            arch = next(source, None)
            fruitless += 1
            if arch is not None and arch not in self.archive and arch not in self.members:
                self.members[arch], fruitless = None, 0


class RandomSearch:
    """Uniform draws that meet the budget. Where those are too rare, repaired ones."""

    def __init__(self, space: Space, budget: Budget, *, population: int = 50) -> None:
        check_budget(space, budget)
        self.space, self.budget, self.population = space, budget, population
        self.genetics = Genetics(space, budget)
        self._all = list(filter(budget.admits, all_members(space, ENUMERABLE) or ()))

    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        generation = _Generation(archive)
        draws = (self.space.draw(rng) for _ in count())
        generation.fill(
            self.population, (arch if self.budget.admits(arch) else None for arch in draws), FOUNDING_TRIES
        )
        return self._completed(generation, self.population, rng)

    def _completed(self, generation: _Generation, size: int, rng: Random) -> list[Architecture]:
        generation.fill(size, self.genetics.founders(rng), FOUNDING_TRIES)
        generation.fill(size, self._all, len(self._all))  # so that a small space is searched to its end
        return list(generation.members)


class Evolution(RandomSearch):
    """Mutants and crossovers of the best so far. A space that can repair moves them into the budget."""

    def __init__(
        self,
        space: Space,
        budget: Budget,
        *,
        population: int = 50,
        parents: int = 10,
        mutations: int = 25,
        crossovers: int = 25,
        rates: MutationRates = MutationRates(),  # noqa: B008 (frozen)
    ) -> None:
        if mutations + crossovers < 1:
            raise VitlabError("search.mutations and search.crossovers are both 0; a generation needs a child")
        super().__init__(space, budget, population=population)
        self.parents, self.mutations, self.crossovers, self.rates = parents, mutations, crossovers, rates

    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        generation, genetics, size = _Generation(archive), self.genetics, self.mutations + self.crossovers
        if not archive:
            return self._completed(generation, self.population, rng)
        parents = [trial.arch for trial in self._parents(archive, rng)]
        mutants = (genetics.mutate(rng.choice(parents), self.rates, rng) for _ in count())
        generation.fill(self.mutations, mutants, BREEDING_TRIES)
        couples = (rng.choices(parents, k=2) for _ in count())
        generation.fill(size, (genetics.cross(one, other, rng) for one, other in couples), BREEDING_TRIES)
        generation.fill(size, mutants, BREEDING_TRIES)  # like parents have few distinct crossovers
        return self._completed(generation, size, rng)

    def _parents(self, archive: Archive, rng: Random) -> list[Trial]:
        return archive.best(self.parents)


def pareto_front(
    archive: Archive, cost: Cost, admits: Callable[[Architecture], bool] = lambda arch: True
) -> list[Trial]:
    """Return the trials that no other matches in score at a lower cost, or beats at the same; cheapest first.

    Only trials that `admits` accepts count. It is asked about no trial that could not be on the front.
    """
    front: list[Trial] = []
    cheapest = math.inf
    for trial in archive.best(len(archive)):
        if math.isfinite(trial.score) and (own := cost(trial.arch)) < cheapest and admits(trial.arch):
            if front and front[-1].rounded == trial.rounded:
                front.pop()
            front.append(trial)
            cheapest = own
    return front[::-1]


class ParetoSearch(Evolution):
    """Evolution whose parents come from the front of score against `cost`. `starts` are evaluated first."""

    def __init__(
        self,
        space: Space,
        budget: Budget,
        cost: Cost,
        *,
        starts: Sequence[Architecture] = (),
        **options: Any,
    ) -> None:
        super().__init__(
            space.at_every_cost() if isinstance(space, FillsBudget) else space, budget, **options
        )
        self.cost, self.starts = cost, starts

    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        return list(dict.fromkeys([*(() if archive else self.starts), *super().ask(archive, rng)]))

    def _parents(self, archive: Archive, rng: Random) -> list[Trial]:
        front = pareto_front(archive, self.cost) or archive.best(self.parents)
        return rng.sample(front, min(self.parents, len(front)))


class ExactSearch:
    """The one architecture that maximises a sum over blocks."""

    def __init__(self, space: Space, budget: Budget, objective: BlockSum[Any]) -> None:
        check_budget(space, budget)
        self.space, self.budget, self.objective = space, budget, objective

    def ask(self, archive: Archive, rng: Random) -> list[Architecture]:
        winner = None if archive else optimum(self.space, self.budget, self.objective)
        return [winner] if winner else []
