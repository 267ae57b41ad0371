"""The provable optimum of a sum over blocks, under a budget.

The order of an AutoFormer's blocks changes no such sum. So each width and depth is a small integer
programme: how many blocks take each choice. PiT spaces are enumerated.
"""

import math
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from vitlab.search.cells import Cell, reachable_cells
from vitlab.spaces.architecture import Architecture, AutoFormerArch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_params
from vitlab.spaces.ranking import rank_key
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import PitSpace, Space

TIE = 1e-10  # relative; values this close differ by rounding alone
INFEASIBLE = 2  # milp's status
RETRIES = 8


def negated(quantity: BlockSum[Any]) -> BlockSum[float]:
    return BlockSum(lambda arch: -float(quantity.trunk(arch)), lambda shape: -float(quantity.block(shape)))


def optimum(space: Space, budget: Budget, objective: BlockSum[Any]) -> Architecture | None:
    """The member with the greatest `objective` and then the fewest parameters; None if none is admissible."""
    if isinstance(space, PitSpace):
        return _first([arch for arch in space if budget.admits(arch)], objective)
    winners: dict[Cell, AutoFormerArch] = {}
    floor = -math.inf
    for cell in sorted(reachable_cells(space, budget), key=lambda cell: -cell.span(objective)[1]):
        if cell.span(objective)[1] >= floor and (winner := solve_cell(cell, budget, objective)):
            winners[cell] = winner
            floor = max(floor, _tie_floor(objective(winner)))
    tied = Budget((*budget.limits, Limit("objective", objective, floor)))
    smallest = [
        solve_cell(cell, tied, negated(count_params)) for cell, arch in winners.items() if tied.admits(arch)
    ]
    return _first([*winners.values(), *filter(None, smallest)], objective)


def span_within(space: Space, budget: Budget, cost: BlockSum[Any]) -> tuple[float, float] | None:
    """The least and the greatest `cost` of the admissible members."""
    least, greatest = optimum(space, budget, negated(cost)), optimum(space, budget, cost)
    return (cost(least), cost(greatest)) if least and greatest else None


def solve_cell(cell: Cell, budget: Budget, objective: BlockSum[Any]) -> AutoFormerArch | None:
    gains = np.array(cell.terms(objective)[1], dtype=float)
    gains = (gains - gains.min()) * (1e4 / (np.ptp(gains) or 1))  # well above the solver's absolute tolerance
    for attempt in range(RETRIES):
        margin = 10.0 ** (attempt - 8) if attempt else 0
        rows = [_constraint(cell, limit, margin) for limit in budget.limits]
        result = milp(
            -gains,
            constraints=[LinearConstraint(np.ones_like(gains), cell.depth, cell.depth), *rows],
            integrality=np.ones_like(gains),
            bounds=Bounds(0, cell.depth),
            options={"mip_rel_gap": 0, "presolve": False},  # its presolve prints to the terminal
        )
        if result.status == INFEASIBLE:
            return None
        if result.success:
            arch = cell.build(np.repeat(np.arange(len(gains)), result.x.round().astype(int)).tolist())
            # The solver's tolerance can let through a point just outside; it then gets a margin.
            if budget.admits(arch):
                return arch
    return None


def _constraint(cell: Cell, limit: Limit, margin: float) -> LinearConstraint:
    """The limit on what the blocks add to the cell's cheapest member, in units of their largest step."""
    trunk, blocks = cell.terms(limit.cost)
    steps, base = np.array(blocks, dtype=float) - min(blocks), trunk + cell.depth * min(blocks)
    unit = steps.max() or 1
    return LinearConstraint(
        steps / unit, (limit.least - base) / unit + margin, (limit.most - base) / unit - margin
    )


def _tie_floor(value: float) -> float:
    return value - TIE * abs(value)


def _first(archs: list[Architecture], objective: BlockSum[Any]) -> Architecture | None:
    floor = _tie_floor(max(map(objective, archs), default=0))
    return min(
        (arch for arch in archs if objective(arch) >= floor), key=lambda arch: rank_key(arch, 0), default=None
    )
