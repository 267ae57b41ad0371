"""The integer programme of one width and depth: how many blocks take each choice."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp

from vitlab.errors import VitlabError
from vitlab.search.cells import Cell
from vitlab.spaces.architecture import AutoFormerArch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.shapes import BlockSum

INFEASIBLE = 2  # milp's status
RETRIES = 16
MOST_NODES = 20_000  # a limit on time would make the outcome depend on the machine
# It tells apart counts of equal cost. Without any objective the solver wanders among them.
_EVENNESS = BlockSum(lambda arch: 0.0, lambda shape: math.log(shape.heads * shape.hidden))


class UndecidedError(VitlabError):
    """The solver gave up, as it may where a window is far narrower than a block's steps."""


class _Row(NamedTuple):
    weights: NDArray[Any]
    least: float
    most: float


def any_member(cell: Cell, budget: Budget) -> AutoFormerArch | None:
    """Far cheaper than the largest or smallest admissible member, which is a subset-sum problem."""
    return solve_cell(cell, budget, _EVENNESS, gap=math.inf)


def solve_cell(cell: Cell, budget: Budget, objective: BlockSum[Any], gap: float = 0) -> AutoFormerArch | None:
    """The admissible member with the greatest `objective`, or one within the share `gap` of it."""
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
    """The limit on what the blocks add to the cell's cheapest member, in units of their largest step."""
    trunk, blocks = cell.terms(limit.cost)
    steps, base = np.array(blocks, dtype=float) - min(blocks), trunk + cell.depth * min(blocks)
    unit = steps.max() or 1
    return _Row(steps / unit, (limit.least - base) / unit + below, (limit.most - base) / unit - above)


def _solve(cell: Cell, gains: NDArray[Any], rows: Sequence[_Row], gap: float) -> Any:
    """Two variables follow the counts: the totals of heads and of MLP channels. Very many counts share
    a pair of totals and hence a cost, and a branch on a total rules them all out at once."""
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
    """HiGHS prints lines for its own developers, past sys.stdout and whatever its options say."""
    own = os.dup(1)
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 1)
        yield
    finally:
        os.dup2(own, 1)
        os.close(own)
