"""Small random spaces with budgets that bite."""

import math

from hypothesis import strategies as st

from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space_fields import parse_space

# Like a measured latency: fractional, and not monotonic in any gene.
JAGGED = BlockSum(
    lambda arch: 0.5, lambda shape: 1.1 + math.sin(shape.width + 3 * shape.heads + shape.hidden)
)


def some_of(values, most):
    return st.lists(st.sampled_from(values), min_size=1, max_size=most, unique=True)


autoformer_fields = st.fixed_dictionaries(
    {
        "embed_dim": some_of([32, 48, 72, 192], 2),
        "depth": some_of([1, 2, 3], 2),
        "num_heads": some_of([1, 2, 3], 2),
        "mlp_ratio": some_of([1, 2, 3.5, 4], 3),
    }
)
pit_fields = st.fixed_dictionaries(
    {
        "base_dim": some_of([8, 16, 24], 3),
        "depth": st.just([[1, 2, 1], [2, 1, 3], [1, 1, 1]]),
        "num_heads": st.just([[1, 1, 2], [2, 4, 4], [1, 2, 4]]),
        "mlp_ratio": some_of([2, 4, 6], 3),
    }
)


@st.composite
def spaces_and_budgets(draw):
    """Limits sit on members' own costs, or just off them, where a solver's tolerance matters."""
    space = parse_space(draw(st.one_of(autoformer_fields, autoformer_fields, pit_fields)))
    members = list(space)
    limits = []
    for name, cost in draw(
        some_of([("params", count_params), ("flops", count_flops), ("latency_ms", JAGGED)], 3)
    ):
        low, high = sorted(cost(draw(st.sampled_from(members))) for _ in range(2))
        nudge = draw(st.sampled_from([0, 1])) * (1e-3 if cost is JAGGED else 1)
        limits.append(Limit(name, cost, draw(st.sampled_from([0, low])), high - nudge))
    return space, Budget(tuple(limits))


def params_between(least, most):
    return Budget((Limit("params", count_params, least, most),))
