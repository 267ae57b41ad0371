"""The batched engine against the plain reference."""

from itertools import product

import numpy as np
import pytest
import torch

from tests.proxies import reference
from tests.proxies.miniatures import AUTOFORMERS, FAMILIES, PITS, autoformer, images, proxy_of, trained
from tests.proxies.reference import AXES, FEATURES, KINDS
from vitlab import build
from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Geometry

SEED = 3
US = (1, 2, 5)


def plain_features(arch, image, supernet=None):
    if arch.family == "pit":
        return reference.pit(build(arch, seed=SEED), image)[1]
    return reference.autoformer((supernet or AutoFormer(arch, seed=SEED)).state_dict(), arch, image)[1]


@pytest.fixture(scope="module", params=["seeded", "inherited", "pit"])
def case(request):
    """Architectures, the scorer's options, and each architecture's features by the reference."""
    archs = PITS if request.param == "pit" else AUTOFORMERS
    supernet = trained() if request.param == "inherited" else None
    features = [plain_features(arch, images()[0], supernet) for arch in archs]
    return archs, {"seed": SEED, "images": images(), "supernet": supernet}, features


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", AXES)
def test_every_feature(case, axis, kind, tmp_path):
    (arch, *_), options, (features, *_) = case
    proxies = [proxy_of(name, axis, kind, u) for name, u in product(FEATURES, US)]
    ForwardScorer(proxies[0], companions=proxies[1:], cache_dir=tmp_path, **options)([arch])
    for proxy in proxies:
        scorer = ForwardScorer(proxy, cache_dir=tmp_path, **options)
        scorer.prepare([arch])
        expected = reference.score(features, [proxy.features], axis, kind, proxy.u)
        assert scorer.cached([arch])[arch] == pytest.approx(expected, rel=1e-4), proxy


@pytest.mark.parametrize(
    ("axis", "kind", "u"), [("token", "softmax", 1), ("embedding", "abs", 3), ("token", "min_eigen", 4)]
)
def test_a_sum_of_all_features_over_a_tree_of_networks(case, axis, kind, u):
    archs, options, features = case
    scores = ForwardScorer(proxy_of("+".join(FEATURES), axis, kind, u), **options)(archs)
    assert scores == pytest.approx([reference.score(f, FEATURES, axis, kind, u) for f in features], rel=1e-5)


def test_a_grid_on_which_distances_clip():
    arch = autoformer(16, (1,), (2,), Geometry(34, 2, 5))
    supernet, image = trained(arch), images(geometry=arch.geometry)
    expected = reference.score(plain_features(arch, image[0], supernet), ["v_attn"], u=200)
    scores = ForwardScorer(proxy_of("v_attn", u=200), supernet=supernet, images=image)([arch])
    assert scores == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch_size", [1, 64])
def test_several_inputs_are_averaged(family, batch_size):
    archs, inputs = FAMILIES[family], images(3)
    expected = [
        np.mean([reference.score(plain_features(arch, image), kind="abs") for image in inputs])
        for arch in archs
    ]
    scorer = ForwardScorer(FeatureProxy(estimator="abs"), seed=SEED, images=inputs, batch_size=batch_size)
    assert scorer(archs) == pytest.approx(expected, rel=1e-5)


def test_pick_per_module_reads_one_image_for_each_layer():
    arch, supernet, inputs = AUTOFORMERS[0], trained(), images(3)
    layers = [
        [reference.layer_score(m1, "token", "abs", 1) for m1 in plain_features(arch, image, supernet)["m1"]]
        for image in inputs
    ]
    sums = {
        picks: sum(layers[image][layer] for layer, image in enumerate(picks))
        for picks in product(range(3), repeat=arch.depth)
    }
    seen = set()
    for seed in range(6):
        options = {"seed": seed, "supernet": supernet, "images": inputs, "pick_per_module": True}
        (score,) = ForwardScorer(proxy_of("m1", kind="abs"), **options)([arch])
        picks = min(sums, key=lambda picks: abs(sums[picks] - score))
        assert score == pytest.approx(sums[picks], rel=2e-6)
        seen.add(picks)
    assert len(seen) > 1, "the seed must matter"
    assert any(len(set(picks)) > 1 for picks in seen), "layers must pick apart"


def test_the_seed_draws_the_weights_and_the_default_input():
    def score(**options):
        return ForwardScorer(FeatureProxy(estimator="abs"), **options)(AUTOFORMERS[:1])

    assert score(seed=1) == score(seed=1)
    assert score(seed=0, images=images()) != score(seed=1, images=images())
    assert score(seed=0, supernet=trained()) != score(seed=1, supernet=trained())


@pytest.mark.parametrize(
    ("archs", "options", "message"),
    [
        ([AUTOFORMERS[0], PITS[0]], dict, "share a family"),
        ([AUTOFORMERS[0], autoformer(24, (1,), (2,), Geometry(16, 4, 5))], dict, "geometry"),
        (PITS, lambda: {"supernet": trained()}, "cannot inherit .* another family"),
        ([autoformer(48, (1,), (2,))], lambda: {"supernet": trained()}, "does not fit"),
        (AUTOFORMERS, lambda: {"images": torch.zeros(1, 3, 16, 16)}, r"\[inputs, 3, 20, 20\]"),
        (AUTOFORMERS, lambda: {"images": torch.zeros(3, 20, 20)}, r"\[inputs, 3, 20, 20\]"),
        (AUTOFORMERS, lambda: {"images": torch.zeros(0, 3, 20, 20)}, r"\[inputs, 3, 20, 20\]"),
    ],
)
def test_what_cannot_be_scored_is_refused(archs, options, message):
    with pytest.raises(VitlabError, match=message):
        ForwardScorer(FeatureProxy(), **options())(archs)
