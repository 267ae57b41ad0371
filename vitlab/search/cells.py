"""An AutoFormer space cut by width and depth. Within a cell, a cost depends only on the blocks chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from vitlab.spaces.architecture import AutoFormerArch
from vitlab.spaces.budget import Budget
from vitlab.spaces.shapes import BlockShape, BlockSum, autoformer_block
from vitlab.spaces.space import AutoFormerSpace


@dataclass(frozen=True)
class Cell:
    space: AutoFormerSpace
    width: int
    depth: int

    @property
    def shapes(self) -> list[BlockShape]:
        """Of each block choice."""
        return [
            autoformer_block(self.space.supernet, self.width, *block) for block in self.space.block_choices
        ]

    def build(self, choices: Sequence[int]) -> AutoFormerArch:
        """`choices` index the space's block choices."""
        blocks = self.space.block_choices
        return self.space.build(self.width, [blocks[choice] for choice in choices])

    def terms(self, quantity: BlockSum[Any]) -> tuple[float, list[float]]:
        """The trunk's share of `quantity`, and that of each block choice."""
        return quantity.trunk(self.build([0] * self.depth)), [quantity.block(shape) for shape in self.shapes]

    def span(self, quantity: BlockSum[Any]) -> tuple[float, float]:
        trunk, blocks = self.terms(quantity)
        return trunk + self.depth * min(blocks), trunk + self.depth * max(blocks)


def reachable_cells(space: AutoFormerSpace, budget: Budget) -> Iterator[Cell]:
    """The cells that overlap each limit. A narrow budget may still fall between a cell's members."""
    for width, depth in product(space.embed_dim, space.depth):
        cell = Cell(space, width, depth)
        spans = [(limit, *cell.span(limit.cost)) for limit in budget.limits]
        # Sums of floats may differ from an architecture's own in the last digit.
        if all(
            low * (1 - 1e-12) <= limit.most and high * (1 + 1e-12) >= limit.least
            for limit, low, high in spans
        ):
            yield cell
