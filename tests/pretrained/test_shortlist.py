"""The candidates that go on from a search, with multiply-accumulates standing in for milliseconds."""

from random import Random

import pytest

from vitlab.errors import VitlabError
from vitlab.search.archive import Archive
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.architecture import Backbone, PretrainedArch
from vitlab.spaces.pretrained.space import Genes, PretrainedSpace
from vitlab.tasks.tailor.shortlist import Shortlist
from vitlab.tasks.tailor.timing import cheapest

WHOLE = PretrainedArch.whole(Backbone("tiny", 192, 12, 3, 768), Geometry(224, 16, 10))
SPACE = PretrainedSpace("one", opened=(WHOLE,), pooling=("both",))
ANY = Budget(())


def cut(size, depth):
    return SPACE.build(Genes(WHOLE, size, depth, "both"))


def shortlist(ranked, most, *, score=0, slowdown=1, timed=None, stated=ANY):
    """The scores are -1, -2 and so on, and `score` is that of any further network."""
    archive = Archive()
    archive.add_generation(ranked, range(-1, -len(ranked) - 1, -1))
    timings = {arch: arch.macs for arch in timed or ranked}
    return Shortlist(
        archive, SPACE, stated, lambda _: score, lambda arch: slowdown * arch.macs, timings, most
    )


@pytest.mark.parametrize("has_trials", [True, False])
@pytest.mark.parametrize(("score", "order"), [(0, 1), (-9, -1)])
def test_a_smaller_cut_of_the_best_takes_the_place_that_its_score_earns(has_trials, score, order):
    best, other = cut(96, 12), cut(64, 6)
    found = shortlist([best, other], 0.9 * best.macs, score=score).best(2, has_trials)
    assert found == [cut(80, 12), other][::order]


@pytest.mark.parametrize(
    ("count", "has_trials", "expected"),
    [(3, False, [(48, 12), (96, 6), (96, 4)]), (3, True, [(48, 12), (96, 6), (32, 3)])],
)
def test_a_candidate_over_the_limit_does_not_hide_the_next_of_its_kind(count, has_trials, expected):
    ranked = [cut(48, 12), cut(96, 12), cut(96, 6), cut(96, 4), cut(32, 3)]
    assert shortlist(ranked, cut(96, 12).macs - 1).best(count, has_trials) == [cut(*c) for c in expected]


@pytest.mark.parametrize("slowdown", [1, 1.2, 1.5, 2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_machine_that_slowed_after_the_search_still_gets_a_good_candidate(slowdown, seed):
    most, rng = 2e8, Random(seed)
    drawn = {arch for arch in (SPACE.draw(rng) for _ in range(300)) if arch.macs <= most}
    ranked = sorted(drawn | {cheapest(SPACE)}, key=count_macs, reverse=True)
    earlier = [cheapest(SPACE), cut(112, 6), cut(128, 12), cut(112, 12), cut(160, 4)]
    chooser = shortlist(ranked, most, score=-999, slowdown=slowdown, timed=earlier)
    (found,) = chooser.best(1, has_trials=False)
    assert 0.75 * most <= slowdown * found.macs <= most
    assert len(chooser.timed_now) <= 8


def test_a_front_is_of_those_that_keep_the_limit():
    ranked = [cut(96, 12), cut(96, 10), cut(64, 8), cut(32, 3)]
    assert shortlist(ranked, ranked[0].macs - 1).along_front(2) == [ranked[1], ranked[3]]


def test_the_smallest_member_is_the_last_resort_if_the_other_limits_admit_it():
    assert shortlist([cut(96, 12)], 1).along_front(2) == [cheapest(SPACE)]
    stated = Budget((Limit("flops", count_macs, least=cut(96, 12).macs),))
    with pytest.raises(VitlabError, match=r"min_flops.*max_latency_ms"):
        shortlist([cut(96, 12)], 1, stated=stated).best(1, has_trials=False)
