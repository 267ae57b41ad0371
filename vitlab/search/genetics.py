"""What evolution needs of a family of architectures."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol


@dataclass(frozen=True)
class MutationRates:
    """The chance that a gene is drawn afresh: the width or the depth, and a block's heads or ratio."""

    shape: float = 0.4
    block: float = 0.2


class Genetics(Protocol):
    """Children are repaired into the budget rather than discarded; None means that this failed."""

    def founders(self, rng: Random) -> Iterator[Any]:
        """Admissible architectures or None, spread over the whole budget. It may be endless."""

    def mutate(self, parent: Any, rates: MutationRates, rng: Random) -> Any: ...

    def cross(self, first: Any, second: Any, rng: Random) -> Any: ...
