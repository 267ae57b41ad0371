import math
from itertools import combinations
from random import Random
from statistics import fmean

import pytest

from vitlab.benchmarks.space_files import load_space
from vitlab.search.guided import GuidedSearch, random_regret
from vitlab.search.strategies import RandomSearch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_params
from vitlab.tasks.inputs.predictors import make_predictor

SPACE = load_space("micro")
POOL = list(dict.fromkeys(SPACE.draw(Random(seed)) for seed in range(300)))


def fitness(arch):
    return arch.depth + arch.mlp_ratio[1] - abs(arch.embed_dim - 72) / 10


def test_it_proposes_far_better_than_the_pool_and_nothing_twice():
    measured, waiting = {arch: fitness(arch) for arch in POOL[:25]}, POOL[25:28]
    proposals = GuidedSearch(POOL, make_predictor).propose(measured, waiting, 5, Random(0))
    assert len({*proposals} - {*measured, *waiting}) == 5
    assert fmean(map(fitness, proposals)) >= sorted(map(fitness, POOL))[-30]


@pytest.mark.parametrize("value", [1.0, math.nan])
def test_without_an_order_to_learn_it_draws_until_the_pool_is_spent(value):
    measured = dict.fromkeys(POOL[:8], value)
    assert {*GuidedSearch(POOL[:10], make_predictor).propose(measured, (), 5, Random(0))} == {*POOL[8:10]}


def test_mutants_leave_the_pool_but_not_the_budget():
    budget = Budget((Limit("params", count_params, most=300_000),))
    pool = [arch for arch in POOL if budget.admits(arch)][:10]
    search = GuidedSearch(pool, make_predictor, genetics=RandomSearch(SPACE, budget).genetics)
    proposals = search.propose({arch: fitness(arch) for arch in pool}, (), 8, Random(0))
    assert len({*proposals} - {*pool}) == 8
    assert all(budget.admits(arch) and arch in SPACE for arch in proposals)


@pytest.mark.parametrize("count", range(1, 7))
def test_random_regret_is_the_mean_over_all_draws(count):
    values = [3.0, 9.0, 1.0, 3.0, 7.5, 0.0]
    expected = fmean(9 - max(draw) for draw in combinations(values, count))
    assert random_regret(values, count) == pytest.approx(expected)
