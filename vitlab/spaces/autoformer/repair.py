"""Moves AutoFormer architectures into a budget."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from random import Random
from typing import TYPE_CHECKING

from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.autoformer.cells import Cell, reachable_cells
from vitlab.spaces.autoformer.programme import any_member
from vitlab.spaces.budget import Budget

if TYPE_CHECKING:
    from vitlab.spaces.autoformer.space import AutoFormerSpace


class BlockRepairer:
    def __init__(self, space: "AutoFormerSpace", budget: Budget) -> None:
        self.space, self.budget = space, budget
        self._choices = space.block_choices
        self._index = {block: choice for choice, block in enumerate(self._choices)}
        # One admissible member of each cell that has any: a way in where repair finds none.
        solved = {cell: any_member(cell, budget) for cell in reachable_cells(space, budget)}
        self._anchors = {cell: arch for cell, arch in solved.items() if arch}
        self._terms = {cell: [cell.terms(limit.cost) for limit in budget.limits] for cell in self._anchors}

    def founders(self, rng: Random) -> Iterator[AutoFormerArch | None]:
        """Yield members of every feasible width and depth in turn. Uniform draws nearly all share one."""
        cells = rng.sample(list(self._anchors), len(self._anchors))
        for cell in cycle(cells):
            repaired = self.repair(
                self.space.build(cell.width, rng.choices(self._choices, k=cell.depth)), rng
            )
            yield repaired or self.space.build(cell.width, rng.sample(self._anchors[cell].blocks, cell.depth))

    def _nearest_cell(self, width: int, depth: int, rng: Random) -> Cell:
        widths, depths = self.space.embed_dim, self.space.depth

        def distance(cell: Cell) -> int:
            return abs(widths.index(cell.width) - widths.index(width)) + abs(
                depths.index(cell.depth) - depths.index(depth)
            )

        nearest = min(map(distance, self._anchors))
        return rng.choice([cell for cell in self._anchors if distance(cell) == nearest])

    def repair(self, arch: AutoFormerArch, rng: Random) -> AutoFormerArch | None:
        """Change random genes, one at a time and only toward the budget, until it is met."""
        cell = self._nearest_cell(arch.embed_dim, arch.depth, rng)
        choices = [self._index[block] for block in self.space.resized(arch.blocks, cell.depth, rng)]
        terms = self._terms[cell]
        costs = [trunk + sum(each[choice] for choice in choices) for trunk, each in terms]
        excess = self._excess(costs)
        while excess:
            before = excess
            moves = list(product(range(cell.depth), range(len(self._choices))))
            for place, new in rng.sample(moves, len(moves)):
                if excess and self._differ_in_one_gene(old := choices[place], new):
                    moved = [
                        cost + each[new] - each[old] for cost, (_, each) in zip(costs, terms, strict=True)
                    ]
                    if (smaller := self._excess(moved)) < excess * (1 - 1e-9):
                        choices[place], costs, excess = new, moved, smaller
            if excess == before:
                return None
        arch = cell.build(choices)
        return arch if self.budget.admits(arch) else None

    def _differ_in_one_gene(self, first: int, second: int) -> bool:
        (heads, ratio), (other_heads, other_ratio) = self._choices[first], self._choices[second]
        return (heads == other_heads) != (ratio == other_ratio)

    def _excess(self, costs: Sequence[float]) -> float:
        """Return how far `costs` are outside the budget, as a share of each."""
        pairs = zip(costs, self.budget.limits, strict=True)
        return sum(max(0, limit.least - cost, cost - limit.most) / cost for cost, limit in pairs)
