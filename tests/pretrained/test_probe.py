from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning import Trainer

from tests.pretrained.backbones import save_backbone
from vitlab import ProxyModule
from vitlab.data.imageset import ArraySet
from vitlab.data.squares import Resizer
from vitlab.models.pretrained.sources import source_named
from vitlab.proxies.pretrained.features import Cutter, SharedFeatures
from vitlab.proxies.pretrained.scorers import AgreementScorer, ProbeScorer
from vitlab.proxies.ridge import PENALTIES, fit_labels
from vitlab.search.halving import diverse_first, successive_halving


def plain_ridge(x, y, weights, penalty):
    """The coefficients, with an unpenalised intercept as the last row."""
    x = np.c_[x, np.ones(len(x))]
    return np.linalg.solve(x.T * weights @ x + np.diag([penalty] * (x.shape[1] - 1) + [0]), x.T * weights @ y)


@pytest.mark.parametrize("width", [5, 40])
def test_the_closed_form_equals_refitting_without_each_image(width):
    random, labels = np.random.default_rng(width), np.repeat([0, 1, 2], [12, 6, 3])
    x, y = random.normal(3, 2, (21, width)) + labels[:, None], np.eye(3)[labels]
    weights = 7 / np.bincount(labels)[labels]
    mean = np.average(x, 0, weights)
    z = (x - mean) / np.sqrt(np.average((x - mean) ** 2, 0, weights))

    def left_out(penalty):
        others = ~np.eye(21, dtype=bool)
        return np.array(
            [[*z[i], 1] @ plain_ridge(z[o], y[o], weights[o], 21 * penalty) for i, o in enumerate(others)]
        )

    error, best = min((np.average(((left_out(p) - y) ** 2).sum(1), weights=weights), p) for p in PENALTIES)
    found = fit_labels(torch.tensor(x)[None], torch.tensor(labels), 3)
    assert float(found.error) == pytest.approx(error, rel=1e-5)
    np.testing.assert_allclose(found.left_out[0], left_out(best), atol=1e-4)
    fitted = np.c_[z, np.ones(21)] @ plain_ridge(z, y, weights, 21 * best)
    np.testing.assert_allclose(x @ found.weight[0].numpy().T + found.bias[0].numpy(), fitted, atol=1e-4)


@pytest.fixture
def whole(tmp_path):
    save_backbone(tmp_path / "backbone.ckpt")
    return source_named(str(tmp_path / "backbone.ckpt")).whole


def features_on(labels, folder, **options):
    """The even pictures are dark, and the odd ones bright."""
    pixels = (
        np.random.default_rng(0).integers(0, 100, (40, 32, 32, 3))
        + 150 * (np.arange(40) % 2)[:, None, None, None]
    )
    images = ArraySet(
        keys=tuple(range(40)), labels=labels, classes=("a", "b"), pixels=pixels.astype(np.uint8)
    )
    return SharedFeatures(Cutter(Resizer(images, 32, folder), **options))


def test_one_pass_serves_every_depth_and_pooling(whole, tmp_path):
    archs = [
        replace(whole, reach=reach, pooling=pooling, merge=2)
        for reach in (1, 2, 4)
        for pooling in ("cls", "mean", "both")
    ]
    scorer = ProbeScorer(features_on((0, 1) * 20, tmp_path))
    module = ProxyModule(scorer, archs)
    Trainer(logger=False, enable_progress_bar=False, accelerator="cpu").predict(module)
    assert scorer.features.passes == 1 and min(module.scores) > 0.9
    alone = [ProbeScorer(features_on((0, 1) * 20, tmp_path))([arch])[0] for arch in archs]
    assert module.scores == pytest.approx(alone, abs=1e-4)


@torch.no_grad()
def test_the_probe_reads_every_blocks_standardised_tokens(whole, tmp_path):
    features, cpu = features_on((0, 1) * 20, tmp_path), torch.device("cpu")
    images = torch.cat(list(features.cutter.batches(whole, features.cutter.sample, cpu)))
    cuts = [replace(whole, reach=reach, pooling="both") for reach in (1, 2, 3)]
    alone = np.stack([features.cutter(cut, cpu).features(images).half().float().numpy() for cut in cuts])
    expected = ((alone - alone.mean(1, keepdims=True)) / alone.std(1, ddof=1, keepdims=True)).mean(0)
    np.testing.assert_allclose(features.of_blocks(cuts[-1], cpu), expected, atol=0.02)
    np.testing.assert_allclose(features.of_head(cuts[-1], cpu), alone[-1], atol=0.005)


@torch.no_grad()
@pytest.mark.parametrize("merge", [0, 2])
def test_bfloat16_gives_the_features_of_32_bits(whole, tmp_path, merge):
    arch, cpu = replace(whole, reach=2, merge=merge), torch.device("cpu")
    exact = features_on((0, 1) * 20, tmp_path)
    rounded = SharedFeatures(exact.cutter, "bf16-mixed").of_head(arch, cpu)
    assert 0 < (rounded - exact.of_head(arch, cpu)).abs().median() < 0.02


def test_labels_that_the_pictures_do_not_show_score_about_zero(whole, tmp_path):
    assert ProbeScorer(features_on((0, 0, 1, 1) * 10, tmp_path))([whole])[0] < 0.1


def test_agreement_is_highest_for_the_uncut_model(whole, tmp_path):
    scorer = AgreementScorer(features_on((0,) * 40, tmp_path, own_head=True), whole)
    uncut, merged, shallow = scorer([whole, replace(whole, merge=1), replace(whole, reach=1)])
    assert uncut == pytest.approx(0, abs=1e-6) and uncut > merged > shallow


def test_halving_trains_only_the_survivors_again():
    losses, asked = {"a": (3, 0), "b": (1, 5), "c": (2, 4), "d": (4, 0)}, []
    ranked = successive_halving("abcd", 2, lambda name, number: asked.append(name) or losses[name][number])
    assert (ranked, asked) == (list("cbad"), list("abcdbc"))
    assert successive_halving("abcd", 2, lambda name, number: None if number else losses[name][0]) == list(
        "bcad"
    )
    assert list(diverse_first(["a1", "a2", "b1"], lambda name: name[0])) == ["a1", "b1", "a2"]
    asked = []
    found = diverse_first(
        ["a1", "a2", "a3", "b1"], lambda name: name[0], lambda n: asked.append(n) or n != "a1"
    )
    assert [next(found), next(found)] == ["a2", "b1"] and asked == ["a1", "a2", "b1"]


@pytest.mark.parametrize(("last", "order"), [(1.04, "abcd"), (1.06, "bacd")])
def test_the_first_candidate_yields_only_to_a_clear_win_in_the_last_round(last, order):
    losses = {"a": (9, last), "b": (1, 1), "c": (2,), "d": (3,)}
    assert successive_halving("abcd", 2, lambda name, number: losses[name][number], 0.05) == list(order)
    assert successive_halving("ab", 2, lambda name, number: losses[name][number], 0.05) == list(order[:2])
