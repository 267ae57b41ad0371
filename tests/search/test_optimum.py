import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.spaces import params_between, spaces_and_budgets
from vitlab.benchmarks.space_files import load_space
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.search.optimum import SPAN_GAP, optimum, span_within
from vitlab.spaces.budget import Budget
from vitlab.spaces.costs import count_params

PROXIES = [
    FeatureProxy(),
    FeatureProxy(features="qkv+m1+ep"),
    FeatureProxy(features="qkv+m1+m2+e", axis="embedding"),
    FeatureProxy("min_eigen"),
    FeatureProxy(features="ep"),
]


@settings(max_examples=200)
@given(spaces_and_budgets(), st.sampled_from(PROXIES))
def test_the_optimum_equals_brute_force(problem, proxy):
    (space, budget), objective = problem, closed_form(proxy)
    admissible = [arch for arch in space if budget.admits(arch)]
    found = optimum(space, budget, objective)
    if not admissible:
        assert found is None
        return
    best = max(map(objective, admissible))
    assert found in admissible
    assert objective(found) == pytest.approx(best, rel=1e-10)
    tied = [arch for arch in admissible if objective(arch) >= best * (1 - 1e-10)]
    assert count_params(found) == min(map(count_params, tied))


@given(spaces_and_budgets())
def test_the_span_within_a_budget_equals_brute_force(problem):
    space, budget = problem
    sizes = [count_params(arch) for arch in space if budget.admits(arch)]
    span = span_within(space, budget, count_params)
    assert span == (pytest.approx((min(sizes), max(sizes)), rel=SPAN_GAP) if sizes else None)
    assert set(span or ()) <= set(sizes)


def test_tiny_spans_its_known_range():
    assert span_within(load_space("autoformer_tiny"), Budget(), count_params) == (5_366_056, 10_517_272)


def test_a_window_between_two_members_is_empty():
    assert optimum(load_space("autoformer_tiny"), params_between(5_366_057, 5_400_000), count_params) is None
