import math
from dataclasses import replace
from random import Random
from statistics import pvariance

import pytest

from vitlab.benchmarks.space_files import load_space
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.spaces.costs import count_params
from vitlab.spaces.shapes import block_shapes

SPACES = ("autoformer_tiny", "autoformer_base", "vitbench_autoformer", "pit", "micro")


def sample(space, count=60):
    rng = Random(0)
    return list(dict.fromkeys(load_space(space).draw(rng) for _ in range(count)))


def plain_capacity(arch):
    blocks = enumerate(block_shapes(arch), 1)
    return sum(place * (block.hidden + block.attention) for place, block in blocks if place <= 13)


def plain_ranks(values):
    return [sum(other < value for other in values) + (values.count(value) + 1) / 2 for value in values]


@pytest.mark.parametrize("space", SPACES)
def test_it_matches_a_plain_formula(space):
    archs = sample(space)
    capacities = [part["capacity"] for part in RecommendedScorer().parts(archs)]
    assert capacities == list(map(plain_capacity, archs))
    sizes = [math.log(count_params(arch)) for arch in archs]
    weight = pvariance(sizes) / 0.04
    pairs = zip(plain_ranks(capacities), plain_ranks(sizes), strict=True)
    expected = [(one + weight * other) / (1 + weight) / len(archs) for one, other in pairs]
    assert RecommendedScorer()(archs) == pytest.approx(expected)


@pytest.mark.parametrize("space", SPACES)
def test_neither_order_nor_chunks_change_a_score(space):
    archs, scorer = sample(space), RecommendedScorer()
    assert scorer(archs[::-1])[::-1] == scorer(archs)
    assert scorer.combine([scorer.parts([arch])[0] for arch in archs]) == scorer(archs)


def test_a_larger_network_never_scores_lower():
    archs = sample("autoformer_base")
    for arch in archs[:10]:
        larger = (
            replace(arch, embed_dim=arch.embed_dim + 8),
            replace(arch, num_heads=(*arch.num_heads, 1), mlp_ratio=(*arch.mlp_ratio, 1)),
            replace(arch, mlp_ratio=(*arch.mlp_ratio[:-1], 5)),
        )
        own, *theirs = RecommendedScorer()([arch, *larger, *archs[10:]])[:4]
        assert min(theirs) > own


def test_no_and_one_architecture():
    assert RecommendedScorer()([]) == []
    assert RecommendedScorer()(sample("pit", 1)) == [1]
