"""An AutoFormer space cut by width and depth. Within a cell, a cost depends only on the blocks chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from vitlab.errors import VitlabError
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.budget import Budget, Cost
from vitlab.spaces.shapes import BlockShape, BlockSum

if TYPE_CHECKING:
    from vitlab.spaces.autoformer.space import AutoFormerSpace


@dataclass(frozen=True)
class Cell:
    space: "AutoFormerSpace"
    width: int
    depth: int

    @cached_property
    def shapes(self) -> list[BlockShape]:
        """The shape of each block choice."""
        return [self.build([choice]).shapes[0] for choice in range(len(self.space.block_choices))]

    def build(self, choices: Sequence[int]) -> AutoFormerArch:
        """Return the member whose blocks are the space's block choices at the indices `choices`."""
        blocks = self.space.block_choices
        return self.space.build(self.width, [blocks[choice] for choice in choices])

    def terms(self, quantity: Cost) -> tuple[float, list[float]]:
        """Return the trunk's share of `quantity`, and that of each block choice."""
        if not isinstance(quantity, BlockSum):
            raise VitlabError(f"a limit on {self.space.name} needs a sum over blocks, such as count_params")
        return quantity.trunk(self.build([0] * self.depth)), [quantity.block(shape) for shape in self.shapes]

    def span(self, quantity: Cost) -> tuple[float, float]:
        trunk, blocks = self.terms(quantity)
        return trunk + self.depth * min(blocks), trunk + self.depth * max(blocks)


def reachable_cells(space: "AutoFormerSpace", budget: Budget) -> Iterator[Cell]:
    """Yield the cells that overlap each limit. A narrow budget may still fall between a cell's members."""
    for width, depth in product(space.embed_dim, space.depth):
        cell = Cell(space, width, depth)
        spans = [(limit, *cell.span(limit.cost)) for limit in budget.limits]
        # Sums of floats may differ from an architecture's own in the last digit.
        if all(
            low * (1 - 1e-12) <= limit.most and high * (1 + 1e-12) >= limit.least
            for limit, low, high in spans
        ):
            yield cell
