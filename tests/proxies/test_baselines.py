"""Each baseline against its formula, written out in float64 for one image at a time."""

import math
from copy import deepcopy
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.proxies import reference
from tests.proxies.miniatures import AUTOFORMERS, GEOMETRY, PITS, images, many_autoformers, trained
from vitlab import build
from vitlab.models.autoformer.modules import AutoFormer, sublayer_path
from vitlab.proxies.baselines.az_nas import random_signs
from vitlab.proxies.baselines.catalogue import BASELINES, Baseline
from vitlab.proxies.baselines.combining import combined
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.spaces.costs import count_flops

IMAGES, LABELS = images(6), torch.tensor([0, 3, 1, 4, 3, 2])
ONES = torch.ones(1, 3, GEOMETRY.img_size, GEOMETRY.img_size)
MEASURED = [name for name, proxy in BASELINES.items() if isinstance(proxy, Baseline)]


def scorer(name, variant=None, **options):
    proxy = replace(BASELINES[name], variant=variant) if variant else BASELINES[name]
    return BaselineScorer(proxy, ONES if proxy.inputs == "ones" else IMAGES, LABELS, **options)


class Subject:
    """One network: vitlab's parts for it, and the pieces of the plain formulas."""

    def __init__(self, family):
        self.arch = AUTOFORMERS[0] if family == "autoformer" else PITS[0]
        self.supernet = trained() if family == "autoformer" else None
        network = self.supernet.extract(self.arch) if self.supernet else build(self.arch)
        self.network = network.double().eval()
        tensors = self.network.named_parameters()
        self.matrices = [name for name, tensor in tensors if name.endswith("weight") and tensor.dim() > 1]

    def parts(self, name, variant=None):
        return scorer(name, variant, supernet=self.supernet, batch_size=4).parts([self.arch])[0]

    def score(self, name, variant=None):
        return self.parts(name, variant)["score"]

    def weights(self, network=None):
        return {
            name: tensor.detach().numpy() for name, tensor in (network or self.network).named_parameters()
        }

    def slopes(self, objective, network=None):
        network = deepcopy(network or self.network)
        objective(network).backward()
        return {name: tensor.grad.numpy() for name, tensor in network.named_parameters()}

    def loss_slopes(self, rows=range(6), network=None):
        def loss(network):
            terms = [-network(IMAGES[[i]].double())[0].log_softmax(0)[LABELS[i]] for i in rows]
            return sum(terms) / len(terms)

        return self.slopes(loss, network)

    def ones_pass(self, variant):
        network = deepcopy(self.network)
        state = network.state_dict()
        changed = ("cls_token", "pos_embed") if variant == "released" else state
        network.load_state_dict(state | {name: state[name].abs() for name in changed})
        layers = (".proj.",) if variant == "released" else (".proj.", ".qkv.")
        attention = [n for n in self.matrices if ".attn." in n and any(layer in n for layer in layers)]
        mlp = [name for name in self.matrices if ".fc1." in name or ".fc2." in name]
        assert (len(attention), len(mlp)) == (len(layers) * self.arch.depth, 2 * self.arch.depth)
        return self.weights(network), self.slopes(lambda n: n(ONES.double()).sum(), network), attention, mlp

    def features(self):
        if self.supernet:
            return [reference.autoformer(self.network.state_dict(), self.arch, image)[1] for image in IMAGES]
        return [reference.pit(self.network, image)[1] for image in IMAGES]

    def sublayers(self):
        """Each as a function of the residual stream."""
        if self.supernet:
            for sublayer in self.network.path[1:-2]:
                yield lambda x, own=sublayer: self.network.run([own], x)
        else:
            for block in (block for stage in self.network.transformers for block in stage.blocks):
                yield lambda x, b=block: x + b.attn(b.norm1(x))
                yield lambda x, b=block: x + b.mlp(b.norm2(x))


@pytest.fixture(scope="module", params=["autoformer", "pit"])
def subject(request):
    return Subject(request.param)


def close(value, rel=1e-4):
    return pytest.approx(value, rel=rel)


def test_snip(subject):
    weights, slopes = subject.weights(), subject.loss_slopes()
    assert subject.score("snip") == close(sum(abs(weights[n] * slopes[n]).sum() for n in subject.matrices))


def test_grasp_against_a_finite_difference(subject):
    weights, slopes, step = subject.weights(), subject.loss_slopes(), 1e-6

    def moved(sign):
        network = deepcopy(subject.network)
        shifted = {n: torch.from_numpy(weights[n] + sign * step * slopes[n]) for n in subject.matrices}
        network.load_state_dict(shifted, strict=False)
        return subject.loss_slopes(network=network)

    ahead, behind = moved(1), moved(-1)
    expected = -sum((weights[n] * (ahead[n] - behind[n]) / (2 * step)).sum() for n in subject.matrices)
    assert subject.score("grasp") == close(expected, 1e-3)


def test_zico(subject):
    batches, expected = [subject.loss_slopes(range(3)), subject.loss_slopes(range(3, 6))], 0
    for name in subject.matrices:
        both = np.stack([batch[name].ravel() for batch in batches])
        varies = both.std(0) > 0
        expected += math.log((abs(both).mean(0)[varies] / both.std(0)[varies]).sum())
    assert subject.score("zico") == close(expected, 1e-3)  # a few near-zero deviations magnify rounding


def test_te_score(subject):
    each = [subject.slopes(lambda n, image=image: n(image[None].double()).sum()) for image in IMAGES]
    jacobian = np.stack([np.concatenate([slope.ravel() for slope in own.values()]) for own in each])
    assert subject.score("te_score") == close(-(np.linalg.cond(jacobian) ** 2))


def test_naswot(subject):
    codes = [np.concatenate([m.ravel() for m in own["m1"]]) > 0 for own in subject.features()]
    agreements = np.array([[(one == other).sum() for other in codes] for one in codes])
    assert subject.score("naswot") == close(math.log(abs(np.linalg.det(agreements))), 1e-5)


def test_meco(subject):
    expected = 0
    for own in subject.features():
        for name in ("ep", "ln_ep_out", "qkv", "mhsa_out", "ln_2_sc_out", "m1", "gelu_out", "m2"):
            for layer, matrix in enumerate(own[name]):
                tokens = Random(f"0 {name} {layer}").sample(range(len(matrix)), 8)
                expected += len(matrix) / 8 * np.linalg.eigvalsh(np.corrcoef(matrix[tokens]))[0]
    assert subject.score("meco") == close(expected / len(IMAGES))


def test_synflow(subject):
    weights, slopes, *_ = subject.ones_pass("intended")
    expected = sum(abs(weights[name] * slopes[name]).sum() for name in subject.matrices)
    assert subject.score("synflow") == close(expected, 1e-9)


@pytest.mark.parametrize("variant", ["intended", "released"])
def test_dss(subject, variant):
    weights, slopes, attention, mlp = subject.ones_pass(variant)
    diversity = sum(np.linalg.norm(weights[n], "nuc") * np.linalg.norm(slopes[n], "nuc") for n in attention)
    saliency = sum(abs(weights[name] * slopes[name]).sum() for name in mlp)
    expected = close({"diversity": diversity, "saliency": saliency}, 1e-3)
    assert subject.parts("dss", variant) == subject.parts("dss_plus", variant) == expected
    assert scorer("dss", variant, supernet=subject.supernet)([subject.arch]) == [
        close(diversity + saliency, 1e-3)
    ]


@pytest.mark.parametrize("variant", ["intended", "released"])
def test_autoprox_a(subject, variant):
    _, slopes, attention, mlp = subject.ones_pass(variant)
    expected = sum(abs(slopes[n]).sum() for n in attention) + sum(
        scipy.special.expit(slopes[n]).mean() for n in mlp
    )
    assert subject.score("autoprox_a", variant) == close(expected)


def test_az_nas(subject):
    features, layers = subject.features(), range(subject.arch.depth)
    streams = [
        np.stack([own[n][i] for own in features]) for i in layers for n in ("sc_msa_out", "sc_mlp_out")
    ]
    expressivity = sum(
        scipy.stats.entropy(np.linalg.eigvalsh(np.cov(np.vstack(stream).T)).clip(0)) for stream in streams
    )
    terms = []
    for place, sublayer in enumerate(list(subject.sublayers())[1:]):
        if streams[place].shape == streams[place + 1].shape:
            earlier = torch.from_numpy(streams[place])
            signs = random_signs(earlier, 0, place, range(len(IMAGES)))
            assert set(signs.unique().tolist()) == {-1, 1}
            _, back = torch.autograd.functional.vjp(sublayer, earlier, signs)
            v, u = np.vstack(back.numpy()), np.vstack(signs.numpy())
            gain = np.linalg.svd(v.T @ u / len(u))[1][0]
            terms.append(2 - gain - 1 / gain)
    expected = {
        "expressivity": expressivity,
        "trainability": np.mean(terms),
        "complexity": count_flops(subject.arch),
    }
    assert subject.parts("az_nas") == close(expected)


def test_ranks_are_combined_over_the_rows_that_are_finite():
    parts = [{"a": 1, "b": 9}, {"a": 5, "b": 9}, {"a": math.inf, "b": 10}, {"a": 3, "b": 2}]
    for how, expected in {
        "sum": [10, 14, math.nan, 5],
        "ranks": [1 + 2.5, 3 + 2.5, math.nan, 2 + 1],
        "log_ranks": [math.log(1 * 2.5 / 9), math.log(3 * 2.5 / 9), math.nan, math.log(2 * 1 / 9)],
    }.items():
        assert combined(parts, how) == pytest.approx(expected, nan_ok=True)
    assert (BASELINES["dss_plus"].combine, BASELINES["az_nas"].combine) == ("ranks", "log_ranks")


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8),
    st.sampled_from(["ranks", "log_ranks"]),
)
def test_ranks_ignore_order_and_scale(rows, how):
    scaled = [{"a": math.exp(a), "b": 1000 * b} for a, b in reversed(rows)]
    assert combined([{"a": a, "b": b} for a, b in rows], how) == combined(scaled, how)[::-1]


@pytest.mark.parametrize("name", MEASURED)
def test_parts_depend_on_neither_company_nor_batching_nor_the_callers_mode(name):
    archs = AUTOFORMERS[:3]
    with torch.inference_mode():
        together = scorer(name, batch_size=2).parts(archs)
    state = torch.get_rng_state()
    alone = [scorer(name, supernet=AutoFormer(arch)).parts([arch])[0] for arch in archs]
    assert together == [close(parts, 1e-3 if name == "zico" else 1e-5) for parts in alone]
    assert len({tuple(parts.values()) for parts in together}) == len(archs)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", MEASURED)
def test_broken_weights_give_a_score_that_is_not_finite(name):
    supernet = trained()
    supernet.blocks[0].attn.proj.weight.data[0, 0] = math.nan
    assert not any(map(math.isfinite, scorer(name, supernet=supernet)(AUTOFORMERS[:2])))


def test_the_cache_keeps_parts_for_one_function_variant_and_seed(tmp_path):
    archs = AUTOFORMERS[:3]
    parts = scorer("dss", cache_dir=tmp_path).parts(archs)
    assert scorer("dss_plus", cache_dir=tmp_path).cached(AUTOFORMERS) == dict(zip(archs, parts, strict=True))
    for name, options in (("dss", {"variant": "released"}), ("dss", {"seed": 1}), ("autoprox_a", {})):
        assert not scorer(name, cache_dir=tmp_path, **options).cached(archs)


@pytest.mark.parametrize("name", ["naswot", "meco", "az_nas"])
def test_sublayers_that_architectures_share_run_once(name, monkeypatch):
    archs, ran, run = many_autoformers()[:12], [], AutoFormer.run

    def counted(network, sublayers, *arguments):
        ran.extend(sublayers)
        return run(network, sublayers, *arguments)

    monkeypatch.setattr(AutoFormer, "run", counted)
    together, paths = scorer(name).parts(archs), [sublayer_path(arch) for arch in archs]
    prefixes = {path[:length] for path in paths for length in range(1, len(path) + 1)}
    assert len(ran) == len(prefixes) < sum(map(len, paths))
    assert together[-3:] == [close(scorer(name).parts([arch])[0], 1e-6) for arch in archs[-3:]]
