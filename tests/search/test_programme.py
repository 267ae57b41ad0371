import os
from itertools import combinations_with_replacement
from random import Random

import pytest
import scipy.optimize

from tests.search.spaces import params_between
from vitlab.benchmarks.space_files import load_space
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.search.archive import Archive
from vitlab.search.optimum import optimum, span_within
from vitlab.search.strategies import Evolution
from vitlab.spaces.autoformer import programme
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import UndecidedError
from vitlab.spaces.space_fields import parse_space

SCORE = closed_form(FeatureProxy(u=8))
LARGE = parse_space(
    {
        "embed_dim": [200, 330, 384],
        "depth": [12, 24],
        "num_heads": [2, 3, 4, 6, 8, 12],
        "mlp_ratio": [1, 1.33, 2, 2.67, 3, 3.3, 4],
    }
)


def test_the_optimum_of_tiny_equals_brute_force_with_limits_on_members():
    space, rng = load_space("autoformer_tiny"), Random(0)
    members = [
        (SCORE(arch), count_params(arch), count_flops(arch))
        for width in space.embed_dim
        for depth in space.depth
        for blocks in combinations_with_replacement(space.block_choices, depth)
        for arch in [space.build(width, blocks)]
    ]
    for _, params, flops in rng.sample(members, 12):
        least, most_flops = rng.choice([0, params]), flops - rng.choice([0, 1])
        budget = Budget(
            (Limit("params", count_params, least, params), Limit("flops", count_flops, 0, most_flops))
        )
        best = max((s for s, p, f in members if least <= p <= params and f <= most_flops), default=0)
        found = optimum(space, budget, SCORE)
        assert (SCORE(found) if found else 0) == pytest.approx(best, rel=1e-10)


def test_a_near_miss_of_one_limit_does_not_tighten_another():
    space = parse_space({"embed_dim": 64, "depth": 1, "num_heads": [1, 2, 3], "mlp_ratio": 1})
    _, middle, _ = space
    near_miss = BlockSum(lambda arch: 0.0, lambda shape: {1: 0, 2: 0.9, 3: 1 + 1e-8}[shape.heads])
    floor = BlockSum(lambda arch: 0.0, lambda shape: min(shape.heads, 2))
    budget = Budget((Limit("latency_ms", near_miss, most=1), Limit("floor", floor, least=2)))
    assert optimum(space, budget, count_params) == middle


def test_a_space_of_many_block_choices_needs_few_nodes(monkeypatch):
    monkeypatch.setattr(programme, "MOST_NODES", 50)
    budget = params_between(20e6, 23e6)
    assert len(Evolution(LARGE, budget).ask(Archive(), Random(0))) == 50
    assert span_within(LARGE, budget, count_params) == pytest.approx((20e6, 23e6), rel=0.01)
    assert budget.admits(optimum(LARGE, budget, SCORE))


def test_a_solver_that_gives_up_is_not_taken_for_an_empty_window(monkeypatch):
    monkeypatch.setattr(programme, "MOST_NODES", 1)
    size = count_params(LARGE.build(384, Random(1).choices(LARGE.block_choices, k=12)))
    with pytest.raises(UndecidedError, match="widen the budget"):
        optimum(LARGE, params_between(size, size), SCORE)


def test_the_solver_prints_nothing(monkeypatch, capfd):
    milp = scipy.optimize.milp

    def noisy(*arguments, **options):
        os.write(1, b"a line for developers\n")
        return milp(*arguments, **options)

    monkeypatch.setattr(scipy.optimize, "milp", noisy)
    optimum(load_space("autoformer_base"), params_between(51e6, 54e6), SCORE)
    os.write(1, b"after")
    assert capfd.readouterr().out == "after"
