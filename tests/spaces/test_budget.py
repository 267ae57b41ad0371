from itertools import islice
from random import Random

import pytest

from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.spaces.budget import Budget, Limit, admissible_draws
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.space_fields import parse_space

SMALL = parse_space({"embed_dim": [32, 48], "depth": [1, 3], "num_heads": [1, 2], "mlp_ratio": [2, 3.5]})
PARAMS = sorted(map(count_params, SMALL))


def params(**bounds):
    return Budget((Limit("params", count_params, **bounds),))


@pytest.mark.parametrize("cost", [count_params, count_flops])
def test_the_span_is_that_of_all_members(cost):
    for space in (SMALL, load_space("pit")):
        costs = list(map(cost, space))
        assert Limit("cost", cost).span(space.extremes()) == (min(costs), max(costs))


def test_both_ends_are_inclusive_and_every_limit_counts():
    arch = next(iter(SMALL))
    count = count_params(arch)
    assert params(least=count, most=count).admits(arch)
    assert not params(least=count + 1).admits(arch)
    assert not params(most=count - 1).admits(arch)
    assert not Budget((Limit("params", count_params), Limit("flops", count_flops, most=1))).admits(arch)
    assert Budget().admits(arch)


def test_a_budget_reads_as_its_keys():
    assert str(params(least=5e6, most=7e6)) == "min_params=5,000,000 and max_params=7,000,000"
    assert str(Budget((Limit("latency_ms", count_flops, most=2.5),))) == "max_latency_ms=2.5"
    assert str(params()) == "no limit"


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"least": PARAMS[-1], "most": PARAMS[0]}, "min_params=.* and max_params=.* are reversed"),
        ({"most": PARAMS[0] - 1}, "no architecture meets max_params"),
        ({"least": PARAMS[-1] + 1}, "no architecture meets min_params"),
        ({"most": 0}, "no architecture meets max_params=0"),
    ],
)
def test_a_refusal_says_what_the_space_reaches(bounds, message):
    with pytest.raises(VitlabError, match=f"{message}.*params from {PARAMS[0]:,} to {PARAMS[-1]:,}"):
        params(**bounds).check(SMALL)


@pytest.mark.parametrize("bounds", [{"most": PARAMS[0]}, {"least": PARAMS[-1]}])
def test_a_limit_that_just_touches_the_space(bounds):
    params(**bounds).check(SMALL)
    assert len(list(admissible_draws(SMALL, params(**bounds), Random(0)))) == 1


def test_a_small_space_is_drawn_to_the_last_member():
    least, most = PARAMS[20], PARAMS[70]
    drawn = list(admissible_draws(SMALL, params(least=least, most=most), Random(0)))
    assert sorted(drawn) == sorted(arch for arch in SMALL if least <= count_params(arch) <= most)


@pytest.mark.parametrize("name", ["autoformer_tiny", "pit"])
def test_draws_are_distinct_admissible_and_seeded(name):
    space = load_space(name)
    first, again, other = (
        list(islice(admissible_draws(space, params(least=5e6, most=7e6), Random(seed)), 50))
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert len(set(first)) == 50
    assert all(arch in space and 5e6 <= count_params(arch) <= 7e6 for arch in first)


def test_an_empty_window_in_a_large_space_ends():
    space, budget = load_space("autoformer_tiny"), params(least=6_000_001, most=6_000_001)  # counts are even
    budget.check(space)
    assert list(admissible_draws(space, budget, Random(0))) == []


def test_a_window_with_few_members_in_a_large_space_ends():
    space = parse_space({"embed_dim": [32], "depth": [1, 8], "num_heads": [1, 2], "mlp_ratio": [2, 4]})
    drawn = list(admissible_draws(space, params(most=150_000), Random(0)))
    assert sorted(arch.blocks for arch in drawn) == [((1, 2),), ((1, 4),), ((2, 2),), ((2, 4),)]
