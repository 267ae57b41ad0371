import math
from dataclasses import astuple
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.search.spaces import params_between, spaces_and_budgets
from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.search.archive import Archive
from vitlab.search.genetics import Genetics
from vitlab.search.optimum import optimum
from vitlab.search.strategies import Evolution, ExactSearch, ParetoSearch, RandomSearch, pareto_front
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import MutationRates

SCORE = closed_form(FeatureProxy(u=8))
TINY = load_space("autoformer_tiny")


def search(strategy, evaluations, seed=0, score=SCORE):
    archive, rng = Archive(), Random(seed)
    while len(archive) < evaluations and (archs := strategy.ask(archive, rng)[: evaluations - len(archive)]):
        archive.add_generation(archs, [score(arch) for arch in archs])
    return archive


@pytest.mark.parametrize(
    ("name", "least", "most", "evaluations"),
    [("tiny", 4e6, 6e6, 2000), ("small", 20e6, 23e6, 1400), ("base", 51e6, 54e6, 600)],
)
def test_evolution_ends_within_a_thousandth_of_the_optimum(name, least, most, evaluations):
    space, budget = load_space(f"autoformer_{name}"), params_between(least, most)
    best, strategy = SCORE(optimum(space, budget, SCORE)), Evolution(space, budget)
    for seed in range(5):
        archive = search(strategy, evaluations, seed)
        assert len({trial.arch for trial in archive.trials}) == evaluations
        assert best * 0.999 <= archive.best(1)[0].score <= best * (1 + 1e-12)


def test_evolution_beats_random_search_on_a_score_that_is_not_size():
    def alternation(arch):
        return sum(heads == 3 + index % 2 for index, heads in enumerate(arch.num_heads[:12])) + sum(
            ratio == (3.5, 4)[index % 3 == 0] for index, ratio in enumerate(arch.mlp_ratio[:12])
        )

    evolved, drawn = (
        search(kind(TINY, Budget()), 800, score=alternation) for kind in (Evolution, RandomSearch)
    )
    assert evolved.best(1)[0].score == 24 > drawn.best(1)[0].score


def test_the_first_generation_covers_every_feasible_width_and_depth():
    first = Evolution(TINY, params_between(4e6, 6.7e6)).ask(Archive(), Random(0))
    feasible = {
        (width, depth)
        for width in TINY.embed_dim
        for depth in TINY.depth
        if count_params(AutoFormerArch(width, (3,) * depth, (3.5,) * depth)) <= 6.7e6
    }
    assert len(feasible) > 2
    assert {(arch.embed_dim, arch.depth) for arch in first} == feasible


@given(spaces_and_budgets(), st.sampled_from([Evolution, RandomSearch]))
def test_a_small_space_is_searched_to_its_end_and_never_left(problem, kind):
    space, budget = problem
    admissible = {arch for arch in space if budget.admits(arch)}
    assume(len(admissible) < 100)
    if not admissible:
        with pytest.raises(VitlabError, match="reaches"):
            kind(space, budget)
        return
    archs = [trial.arch for trial in search(kind(space, budget), 10_000).trials]
    assert len(archs) == len(admissible) and set(archs) == admissible


@pytest.mark.parametrize("kind", [Evolution, RandomSearch])
def test_a_narrow_window_in_a_large_space_ends_with_all_its_members(kind):
    # The smallest network, and the 12 that widen one of its MLPs.
    assert len(search(kind(TINY, params_between(0, 5_410_000)), 2000)) == 13


def test_a_window_of_one_exact_size_is_found():
    base = load_space("autoformer_base")
    size = count_params(base.draw(Random(3)))
    archive = search(Evolution(base, params_between(size, size), population=5, mutations=3, crossovers=2), 10)
    assert [count_params(trial.arch) for trial in archive.trials] == [size] * 10


def test_genes_mutate_at_their_rates_and_crossovers_use_only_the_parents():
    genetics, rng = Genetics(TINY, Budget()), Random(0)
    short, long = AutoFormerArch(192, (3,) * 12, (3.5,) * 12), AutoFormerArch(240, (4,) * 14, (4,) * 14)
    mutants = [genetics.mutate(short, MutationRates(), rng) for _ in range(2000)]
    assert sum(arch.embed_dim != 192 for arch in mutants) / 2000 == pytest.approx(0.4 * 2 / 3, abs=0.03)
    assert sum(arch.depth != 12 for arch in mutants) / 2000 == pytest.approx(0.4 * 2 / 3, abs=0.03)
    assert sum(arch.num_heads[:12].count(4) for arch in mutants) / 24_000 == pytest.approx(0.1, abs=0.01)
    children = [genetics.cross(short, long, rng) for _ in range(200)]
    assert {(arch.embed_dim, arch.depth) for arch in children} == {(192, 12), (192, 14), (240, 12), (240, 14)}
    assert {block for arch in children for block in arch.blocks[12:]} == {(4, 4)}
    assert {arch.blocks[0] for arch in children} == set(TINY.block_choices)


@pytest.mark.parametrize(
    ("budget", "cause"),
    [
        (params_between(6e6, 4e6), "reversed"),
        (params_between(0, 4e6), "no architecture meets max_params=4,000,000"),
        (params_between(5_366_057, 5_400_000), "no architecture meets"),
        (
            Budget((Limit("params", count_params, 10e6), Limit("flops", count_flops, most=1.3e9))),
            "and max_flops",
        ),
    ],
)
def test_an_impossible_budget_is_refused_with_the_reachable_range(budget, cause):
    with pytest.raises(VitlabError, match=f"{cause}.*params from 5,366,056 to 10,517,272"):
        Evolution(TINY, budget)


def test_exact_search_proposes_the_optimum_once():
    budget = params_between(4e6, 6e6)
    assert [trial.arch for trial in search(ExactSearch(TINY, budget, SCORE), 10).trials] == [
        optimum(TINY, budget, SCORE)
    ]


def test_the_front_holds_exactly_the_undominated_trials():
    archive = search(ParetoSearch(TINY, Budget(), count_flops), 300)
    points = {(count_flops(trial.arch), trial.rounded) for trial in archive.trials}
    undominated = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    front = [(count_flops(trial.arch), trial.rounded) for trial in pareto_front(archive, count_flops)]
    assert front == sorted(undominated) and len(front) > 10


def test_ranking_ignores_drift_and_non_finite_scores():
    small, large, broken = (AutoFormerArch(width, (3,), (4,)) for width in (192, 216, 64))
    archive = Archive()
    archive.add_generation([broken, large, small], [math.nan, 47_000.3, 46_999.8])
    assert [trial.arch for trial in archive.best(3)] == [small, large, broken]


def test_a_refused_latency_does_not_read_like_the_reachable_one():
    latency = BlockSum(lambda arch: 12.34, lambda shape: 0.0)
    with pytest.raises(VitlabError, match=r"max_latency_ms=12\.31;.* from 12\.34 to"):
        Evolution(TINY, Budget((Limit("latency_ms", latency, most=12.31),)))


def test_a_pit_child_is_repaired_in_the_fewest_genes():
    space, budget, rng = load_space("pit"), params_between(4.9e6, 5e6), Random(0)
    genetics, admissible = Genetics(space, budget), [arch for arch in space if budget.admits(arch)]

    def changes(first, second):
        return sum(a != b for a, b in zip(astuple(first), astuple(second), strict=True))

    for arch in rng.sample(list(space), 30):
        child = genetics.cross(arch, arch, rng)
        assert child in admissible
        assert changes(arch, child) == min(changes(arch, other) for other in admissible)
