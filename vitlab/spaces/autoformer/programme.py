"""Exact optima in AutoFormer's spaces.

The order of the blocks changes no sum over them. So each width and depth is a small integer programme:
how many blocks take each choice.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.autoformer.cells import Cell
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_params
from vitlab.spaces.ranking import tie_floor
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import UndecidedError

INFEASIBLE = 2  # milp's status
RETRIES = 16
MOST_NODES = 20_000  # a limit on time would make the outcome depend on the machine
# It tells apart counts of equal cost. Without any objective the solver wanders among them.
_EVENNESS = BlockSum(lambda arch: 0.0, lambda shape: math.log(shape.heads * shape.hidden))


class _Row(NamedTuple):
    weights: NDArray[Any]
    least: float
    most: float


def contenders(
    cells: Iterable[Cell], budget: Budget, objective: BlockSum[Any], gap: float
) -> list[Architecture]:
    """Return the best member of each cell that could hold the best of all, and the smallest that tie."""
    winners: dict[Cell, AutoFormerArch] = {}
    floor = -math.inf
    for cell in sorted(cells, key=lambda cell: -cell.span(objective)[1]):
        if cell.span(objective)[1] >= floor and (winner := solve_cell(cell, budget, objective, gap)):
            winners[cell] = winner
            floor = max(floor, tie_floor(objective(winner)))
    found: list[Architecture] = list(winners.values())
    if gap or objective is count_params:  # no tie is proved, or ties have the same size
        return found
    tied = Budget((*budget.limits, Limit("objective", objective, floor)))
    for cell, arch in winners.items():
        with suppress(UndecidedError):  # only the tie-break is lost
            if tied.admits(arch) and (smallest := solve_cell(cell, tied, -count_params)):
                found.append(smallest)
    return found


def any_member(cell: Cell, budget: Budget) -> AutoFormerArch | None:
    """Return any member within `budget`. Finding the largest or smallest would be a subset-sum problem."""
    return solve_cell(cell, budget, _EVENNESS, gap=math.inf)


def solve_cell(cell: Cell, budget: Budget, objective: BlockSum[Any], gap: float = 0) -> AutoFormerArch | None:
    """Return the admissible member with the greatest `objective`, or one within the share `gap` of it."""
    gains = np.array(cell.terms(objective)[1], dtype=float)
    gains = (gains - gains.min()) * (1e4 / (np.ptp(gains) or 1))  # well above the solver's absolute tolerance
    margins = np.zeros((len(budget.limits), 2))
    for _ in range(RETRIES):
        rows = [_row(cell, limit, *margin) for limit, margin in zip(budget.limits, margins, strict=True)]
        result = _solve(cell, gains, rows, gap)
        if result.status == INFEASIBLE:
            return None
        if not result.success:
            break
        counts = result.x[: len(gains)].round().astype(int)
        arch = cell.build(np.repeat(np.arange(len(gains)), counts).tolist())
        if budget.admits(arch):
            return arch
        # The solver's tolerance let through a point just outside. Only the broken bound gets a margin,
        # since the optimum may sit exactly on another.
        broken = np.array(
            [(each.cost(arch) < each.least, each.cost(arch) > each.most) for each in budget.limits]
        )
        margins[broken] = np.maximum(3 * margins[broken], 1e-7)
    raise UndecidedError(
        f"the solver cannot settle {budget} among {cell.space.name}'s many block choices; widen the budget"
    )


def _row(cell: Cell, limit: Limit, below: float, above: float) -> _Row:
    """Return the limit on what blocks add to the cell's cheapest member, in units of their largest step."""
    trunk, blocks = cell.terms(limit.cost)
    steps, base = np.array(blocks, dtype=float) - min(blocks), trunk + cell.depth * min(blocks)
    unit = steps.max() or 1
    return _Row(steps / unit, (limit.least - base) / unit + below, (limit.most - base) / unit - above)


def _solve(cell: Cell, gains: NDArray[Any], rows: Sequence[_Row], gap: float) -> Any:
    """Return the solver's result.

    Two variables follow the counts: the totals of heads and of MLP channels. Very many counts share
    a pair of totals and hence a cost, and a branch on a total rules them all out at once.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import, and only searches need it

    sizes = np.array([(shape.heads, shape.hidden) for shape in cell.shapes]).T
    sizes -= sizes.min(axis=1, keepdims=True)
    sizes //= np.gcd.reduce(sizes, axis=1, keepdims=True).clip(min=1)
    constraints = [LinearConstraint(np.hstack([sizes, -np.eye(2)]), 0, 0)] + [
        LinearConstraint(np.pad(weights, (0, 2)), least, most)
        for weights, least, most in (_Row(np.ones_like(gains), cell.depth, cell.depth), *rows)
    ]
    with _without_stdout():
        return milp(
            np.pad(-gains, (0, 2)),
            constraints=constraints,
            integrality=1,
            bounds=Bounds(0, cell.depth * np.append(np.ones_like(gains), sizes.max(axis=1))),
            # Presolve would substitute the totals away.
            options={"mip_rel_gap": gap, "node_limit": MOST_NODES, "presolve": False},
        )


@contextmanager
def _without_stdout() -> Iterator[None]:
    """Silence standard output within this context.

    HiGHS prints lines for its own developers, past sys.stdout and whatever its options say.
    """
    own = os.dup(1)
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 1)
        yield
    finally:
        os.dup2(own, 1)
        os.close(own)
