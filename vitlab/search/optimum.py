"""The provable optimum of a sum over blocks, under a budget.

The order of an AutoFormer's blocks changes no such sum. So each width and depth is a small integer
programme: how many blocks take each choice. PiT spaces are enumerated.
"""

import math
from contextlib import suppress
from typing import Any

from vitlab.search.cells import Cell, reachable_cells
from vitlab.search.programme import UndecidedError, any_member, solve_cell
from vitlab.spaces.architecture import Architecture, AutoFormerArch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_params
from vitlab.spaces.ranking import rank_key
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import AutoFormerSpace, PitSpace, Space

TIE = 1e-10  # relative; values this close differ by rounding alone
SPAN_GAP = 0.01


def _negated(quantity: BlockSum[Any]) -> BlockSum[float]:
    return BlockSum(lambda arch: -float(quantity.trunk(arch)), lambda shape: -float(quantity.block(shape)))


def optimum(space: Space, budget: Budget, objective: BlockSum[Any]) -> Architecture | None:
    """The member with the greatest `objective` and then the fewest parameters; None if none is admissible."""
    if isinstance(space, PitSpace):
        return _first([arch for arch in space if budget.admits(arch)], objective)
    winners = _cell_winners(space, budget, objective)
    if objective is count_params:  # ties have the same size, so there is no smaller one to look for
        return _first(list(winners.values()), objective)
    floor = _tie_floor(max(map(objective, winners.values()), default=0))
    tied = Budget((*budget.limits, Limit("objective", objective, floor)))
    finalists: list[Architecture] = list(winners.values())
    for cell, arch in winners.items():
        with suppress(UndecidedError):  # only the tie-break is lost
            if tied.admits(arch) and (smallest := solve_cell(cell, tied, _negated(count_params))):
                finalists.append(smallest)
    return _first(finalists, objective)


def can_be_met(space: Space, budget: Budget) -> bool:
    if isinstance(space, PitSpace):
        return any(map(budget.admits, space))
    return any(any_member(cell, budget) for cell in reachable_cells(space, budget))


def span_within(space: Space, budget: Budget, cost: BlockSum[Any]) -> tuple[float, float] | None:
    """The least and the greatest `cost` of the admissible members. Each is a member's own, and within
    about `SPAN_GAP` of the true one, whose proof would be a subset-sum problem."""
    members: list[Architecture]
    if isinstance(space, PitSpace):
        members = [arch for arch in space if budget.admits(arch)]
    else:
        members = [
            arch
            for objective in (cost, _negated(cost))
            for arch in _cell_winners(space, budget, objective, SPAN_GAP).values()
        ]
    return (min(map(cost, members)), max(map(cost, members))) if members else None


def _cell_winners(
    space: AutoFormerSpace, budget: Budget, objective: BlockSum[Any], gap: float = 0
) -> dict[Cell, AutoFormerArch]:
    """The best member of each cell that could hold the best of all."""
    winners: dict[Cell, AutoFormerArch] = {}
    floor = -math.inf
    for cell in sorted(reachable_cells(space, budget), key=lambda cell: -cell.span(objective)[1]):
        if cell.span(objective)[1] >= floor and (winner := solve_cell(cell, budget, objective, gap)):
            winners[cell] = winner
            floor = max(floor, _tie_floor(objective(winner)))
    return winners


def _tie_floor(value: float) -> float:
    return value - TIE * abs(value)


def _first(archs: list[Architecture], objective: BlockSum[Any]) -> Architecture | None:
    floor = _tie_floor(max(map(objective, archs), default=0))
    return min(
        (arch for arch in archs if objective(arch) >= floor), key=lambda arch: rank_key(arch, 0), default=None
    )
