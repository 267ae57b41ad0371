"""What a search space is, and the capabilities that it may offer besides."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast, runtime_checkable

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture, Geometry

if TYPE_CHECKING:
    from vitlab.spaces.budget import Budget
    from vitlab.spaces.shapes import BlockSum

MAX_LISTED = 100_000  # the most members that are ever looked at one by one
REPRESENTATIVE_DRAWS = 1000
Capability = TypeVar("Capability")


@dataclass(frozen=True)
class MutationRates:
    """The chance that a gene is drawn afresh: one of the whole network's shape, and one of a block."""

    shape: float = 0.4
    block: float = 0.2


@runtime_checkable
class Space(Protocol):
    """A set of architectures of one family. All its randomness comes from the `rng` that it is given."""

    @property
    def name(self) -> str: ...

    @property
    def family(self) -> str: ...

    @property
    def geometry(self) -> Geometry | None:
        """The geometry of every member, or None where they differ."""

    @property
    def size(self) -> int: ...

    def __contains__(self, arch: Architecture) -> bool: ...

    def draw(self, rng: Random) -> Architecture: ...

    def mutate(self, parent: Any, rates: MutationRates, rng: Random) -> Architecture: ...

    def cross(self, first: Any, second: Any, rng: Random) -> Architecture: ...


@runtime_checkable
class Bounded(Space, Protocol):
    """A space that knows its cheapest and costliest members."""

    def extremes(self) -> Iterable[Architecture]:
        """Return members among which each cost is least and greatest, and every block shape occurs."""


class Repairer(Protocol):
    """Finds members within one budget. None stands for a try that failed."""

    def founders(self, rng: Random) -> Iterator[Architecture | None]:
        """Yield members that are spread over the whole budget, perhaps without end."""

    def repair(self, arch: Any, rng: Random) -> Architecture | None:
        """Return a member near `arch`."""


@runtime_checkable
class Repairable(Space, Protocol):
    """A space that moves an architecture into a budget."""

    def repairer(self, budget: "Budget") -> Repairer: ...


@runtime_checkable
class FillsBudget(Space, Protocol):
    """A space whose repairs also grow an architecture, towards the budget's limit."""

    def at_every_cost(self) -> Self:
        """Return the same members, with repairs that only shrink."""


@runtime_checkable
class Solvable(Space, Protocol):
    """A space that maximises a sum over blocks without listing its members."""

    def can_meet(self, budget: "Budget") -> bool: ...

    def contenders(self, budget: "Budget", objective: "BlockSum[Any]", gap: float = 0) -> list[Architecture]:
        """Return members within `budget` that include the best, or one within the share `gap` of it."""


@runtime_checkable
class SharesWeights(Space, Protocol):
    """A space whose members are slices of one supernet."""

    @property
    def supernet(self) -> Architecture: ...

    @property
    def largest_member(self) -> Architecture:
        """Return the largest architecture of the space.

        It may be smaller than the supernet, whose outermost channels then never train.
        """

    def holds(self, arch: Architecture) -> bool:
        """Return whether `arch`, a member or not, is a slice of the supernet."""

    def with_geometry(self, geometry: Geometry) -> Self: ...


class UndecidedError(VitlabError):
    """The best member within a budget cannot be proved."""


def require(space: Space, capability: Callable[..., Capability], needed_by: str) -> Capability:
    """Return `space` if it has `capability`, one of the protocols above, or else refuse it."""
    if not isinstance(space, cast(type, capability)):
        wanted = str(capability.__doc__).removeprefix("A ").removesuffix(".")
        raise VitlabError(f"{needed_by} needs a {wanted}, which {space.name} ({space.family}) is not")
    return cast(Capability, space)


def all_members(space: Space, most: int = MAX_LISTED) -> Iterator[Architecture] | None:
    """Return the members of `space`, or None if it has no `__iter__` or more than `most` members."""
    return iter(space) if isinstance(space, Iterable) and space.size <= most else None


def extreme_members(space: Space) -> Iterable[Architecture] | None:
    """Return members among which each cost is least and greatest, or None if they are unknown."""
    return space.extremes() if isinstance(space, Bounded) else all_members(space)


def representatives(space: Space) -> list[Architecture]:
    """Return the extreme members of `space`, or a fixed sample where those are unknown."""
    rng = Random(0)
    return list(extreme_members(space) or (space.draw(rng) for _ in range(REPRESENTATIVE_DRAWS)))


def largest_geometry(space: Space) -> Geometry:
    """Return the geometry of `space`, or where it has several, the one with the largest images."""
    return space.geometry or max(arch.geometry for arch in representatives(space))
