"""Limits on an architecture's costs, and seeded samples that keep to them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import Space, all_members, extreme_members, representatives

ENUMERABLE = 20_000  # spaces up to this size are listed whole, so nothing in them can be missed
FRUITLESS_DRAWS = 20_000  # in a row, before a sample ends early
Cost = Callable[[Architecture], float]


def _amount(value: float) -> str:
    """Format a cost with six digits, so that a limit and a nearby reachable value differ."""
    return f"{value:,.0f}" if value >= 1e5 else f"{value:,.6g}"


@dataclass(frozen=True)
class Limit:
    """The bounds of one cost.

    `name` is the cost's part of the config keys: `params` for `min_params` and `max_params`.
    """

    name: str
    cost: Cost
    least: float = 0
    most: float = math.inf

    def __str__(self) -> str:
        bounds = (("min", self.least, self.least > 0), ("max", self.most, self.most < math.inf))
        return " and ".join(
            f"{side}_{self.name}={_amount(value)}" for side, value, is_set in bounds if is_set
        )

    def span(self, archs: Iterable[Architecture]) -> tuple[float, float]:
        costs = list(map(self.cost, archs))
        return min(costs), max(costs)


@dataclass(frozen=True)
class Budget:
    limits: tuple[Limit, ...] = ()

    def __str__(self) -> str:
        return " and ".join(filter(None, map(str, self.limits))) or "no limit"

    def admits(self, arch: Architecture) -> bool:
        return all(limit.least <= limit.cost(arch) <= limit.most for limit in self.limits)

    def check(self, space: Space) -> None:
        """Refuse a limit that is reversed or beyond all of `space`."""
        for limit in self.limits:
            if limit.least > limit.most:
                raise self.refusal(space, f"{limit} are reversed")
            if (extremes := extreme_members(space)) is not None:
                lowest, highest = limit.span(extremes)
                if limit.most < lowest or limit.least > highest:
                    raise self.refusal(space, f"no architecture meets {limit}")

    def refusal(self, space: Space, cause: str) -> VitlabError:
        """Return the error for `cause`, with the costs that `space` reaches."""
        archs = representatives(space)
        spans = (f"{limit.name} from {' to '.join(map(_amount, limit.span(archs)))}" for limit in self.limits)
        subject = f"a sample of {space.name}" if extreme_members(space) is None else space.name
        return VitlabError(f"{cause}; {subject} reaches {', and '.join(spans)}")


def optional_limit(name: str, cost: Cost, least: float | None, most: float | None) -> tuple[Limit, ...]:
    """Return one limit for a config's two bounds, or none if neither is set."""
    if least is None and most is None:
        return ()
    return (Limit(name, cost, least or 0, math.inf if most is None else most),)


def admissible_draws(space: Space, budget: Budget, rng: Random) -> Iterator[Architecture]:
    """Yield distinct random members of `space` within `budget`, until no more can be found."""
    if (listed := all_members(space, ENUMERABLE)) is not None:
        members = list(filter(budget.admits, listed))
        rng.shuffle(members)
        yield from members
        return
    seen: set[Architecture] = set()
    fruitless = 0
    while fruitless < FRUITLESS_DRAWS:
        arch = space.draw(rng)
        fruitless += 1
        if budget.admits(arch) and arch not in seen:
            seen.add(arch)
            fruitless = 0
            yield arch
