"""The provable optimum of a sum over blocks under a budget: by the space's solver, or by enumeration."""

from collections.abc import Iterator
from itertools import chain, islice
from random import Random
from typing import Any

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget, Cost, admissible_draws
from vitlab.spaces.ranking import rank_key, tie_floor
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import MAX_LISTED, Solvable, Space, UndecidedError, all_members, extreme_members

SPAN_GAP = 0.01
SPAN_DRAWS = 1000


def optimum(space: Space, budget: Budget, objective: BlockSum[Any]) -> Architecture | None:
    """Return the member within `budget` with the greatest `objective`, and then the fewest parameters."""
    if isinstance(space, Solvable):
        archs = space.contenders(budget, objective)
    elif (members := all_members(space)) is not None:
        archs = list(filter(budget.admits, members))
    else:
        raise UndecidedError(
            f"search=exact needs a space that has a solver or lists at most {MAX_LISTED:,} members, which "
            f"{space.name} does not; valid choices here: evolution, random, pareto, guided"
        )
    floor = tie_floor(max(map(objective, archs), default=0))
    best = (arch for arch in archs if objective(arch) >= floor)
    return min(best, key=lambda arch: rank_key(arch, 0), default=None)


def can_be_met(space: Space, budget: Budget) -> bool:
    if isinstance(space, Solvable):
        return space.can_meet(budget)
    return next(_admissible(space, budget), None) is not None


def span_within(space: Space, budget: Budget, cost: Cost) -> tuple[float, float] | None:
    """Return the least and the greatest `cost` of the members within `budget`.

    Each is a member's own. A solver's is within about `SPAN_GAP` of the true one, whose proof would be a
    subset-sum problem. A space that can be neither solved nor listed is sampled.
    """
    if isinstance(space, Solvable) and isinstance(cost, BlockSum):
        members = [arch for sign in (cost, -cost) for arch in space.contenders(budget, sign, SPAN_GAP)]
    else:
        members = list(_admissible(space, budget))
    return (min(map(cost, members)), max(map(cost, members))) if members else None


def _admissible(space: Space, budget: Budget) -> Iterator[Architecture]:
    """Yield all members within `budget`, or a sample of them where `space` cannot be listed."""
    if (members := all_members(space)) is not None:
        return filter(budget.admits, members)
    known = filter(budget.admits, extreme_members(space) or ())
    return chain(known, islice(admissible_draws(space, budget, Random(0)), SPAN_DRAWS))
