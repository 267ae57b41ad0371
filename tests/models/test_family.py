"""The defaults and the optional capabilities of a family's networks."""

import json
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import nn

import vitlab
from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.miniature import QUIET
from tests.models.own_family import convs, load_convs  # noqa: F401
from tests.proxies.miniatures import PITS, images
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.models.classifier import adapt, blocks_of, from_arch, subnet
from vitlab.models.counting import measured_costs
from vitlab.models.family import Networks, networks_of
from vitlab.models.features import TIMM_FEATURES
from vitlab.models.latency import Stopwatch
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.inherited import InheritedScorer

# ruff: noqa: F811
GEOMETRY = vitlab.Geometry(32, 8, 10)
IMAGES, LABELS = images(4, GEOMETRY), torch.arange(4)
M1 = vitlab.FeatureProxy(features="m1", estimator="abs")


def by_hand(network, inputs):
    """`M1` of the example's network: each layer adds its tokens times their least entropy."""
    x, score = network.stem(inputs), 0.0
    for convolution, _ in network.layers:
        shares = F.normalize(convolution(x).abs().flatten(2), p=1, dim=1)
        score += shares.shape[2] * (-shares * shares.log()).sum(1).amin(1).mean().item()
        x = F.gelu(convolution(x))
    return score


def as_trained(model):
    return replace(model, spec=replace(model.spec, trained=True))


def test_the_examples_formulas_are_those_of_its_networks(convs):
    for arch in convs.space():
        assert measured_costs(vitlab.build(arch), 32) == (arch.params, arch.macs)


@pytest.mark.parametrize("threads", [1, 4])
def test_named_modules_give_the_features(convs, monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    archs, state = list(convs.space()), torch.get_rng_state()
    expected = [by_hand(vitlab.build(arch, 3), IMAGES) for arch in archs]
    assert vitlab.ForwardScorer(M1, seed=3, images=IMAGES)(archs) == pytest.approx(expected, rel=1e-5)
    assert torch.equal(state, torch.get_rng_state())


def test_images_are_resized_to_each_architecture(convs):
    small = convs.Convs(8, 2, vitlab.Geometry(16, 8, 10))
    shrunk = F.interpolate(IMAGES, 16, mode="bicubic", antialias=True)
    scores = vitlab.ForwardScorer(M1, images=IMAGES)([small, convs.Convs(8, 2, GEOMETRY)])
    assert scores[0] == pytest.approx(by_hand(vitlab.build(small), shrunk), rel=1e-5)


def test_timms_names_give_the_features_that_pits_sublayers_give():
    network, inputs, found = vitlab.build(PITS[0]).eval(), images(2), ([], [])
    own = networks_of(PITS[0])
    logits = own.run(network, own.sublayers(PITS[0]), inputs, lambda *pair: found[0].append(pair))
    torch.testing.assert_close(logits, Networks.run(own, network, (), inputs, lambda *p: found[1].append(p)))
    for feature in (*TIMM_FEATURES, "q", "k", "v"):
        tapped, hooked = ([tensor for name, tensor in pairs if name == feature] for pairs in found)
        assert tapped
        torch.testing.assert_close(hooked, tapped)


@pytest.mark.parametrize("name", ["snip", "grasp", "zico", "synflow", "te_score", "naswot", "meco"])
def test_baselines_rank_it(convs, name):
    archs = [replace(arch, width=2 * arch.width) for arch in convs.space()]  # MeCo needs over 8 channels
    scores = BaselineScorer(BASELINES[name], IMAGES, LABELS)(archs)
    assert all(map(math.isfinite, scores)) and len(set(scores)) == 6


def test_sizes_rank_it(convs):
    archs = list(convs.space())
    for name in ("params", "flops", "depth"):
        assert ClosedFormScorer(BASELINES[name])(archs) == [getattr(arch, name) for arch in archs]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (vitlab.score, r"no feature mhsa_out \(it has ep, gelu_out, m1\).*Networks.features"),
        (lambda arch: vitlab.score(arch, replace(M1, u=17)), "m1 has as few as 16 tokens"),
        (lambda arch: BaselineScorer(BASELINES["dss"], IMAGES)([arch]), "no layer that gives qkv"),
        (lambda arch: BaselineScorer(BASELINES["az_nas"], IMAGES)([arch]), "no feature sc_msa_out"),
        (lambda arch: blocks_of(from_arch(arch, seed=0)), "Networks.blocks"),
        (lambda arch: subnet(from_arch(arch, seed=0), replace(arch, depth=1)), "share no weights"),
    ],
)
def test_a_missing_capability_gives_one_message(convs, use, message):
    with pytest.raises(VitlabError, match=message):
        use(convs.Convs(8, 2, GEOMETRY))


def test_other_classes_replace_only_the_head(convs):
    model = as_trained(from_arch(convs.Convs(8, 2, GEOMETRY), seed=0))
    named = replace(model, spec=model.spec.changed(classes=list("abcdefghij")))
    adapted = adapt(named, classes=list("klmnopqrst"), seed=1, drop_path=0.1)
    before, after = model.network.state_dict(), adapted.network.state_dict()
    assert [key for key in before if not torch.equal(before[key], after[key])] == [
        "head.2.weight",
        "head.2.bias",
    ]
    assert "no drop-path" in adapted.notes[-1]


def test_a_timm_vit_gets_its_blocks_drop_path_and_resized_positions(convs, monkeypatch):
    def build(self, arch, seed):
        return VisionTransformer(arch.geometry.img_size, 8, embed_dim=8, depth=3, num_heads=1, reg_tokens=2)

    monkeypatch.setattr(convs.ConvNetworks, "build", build)
    model = as_trained(from_arch(convs.Convs(8, 3, GEOMETRY), seed=0))
    model.network.pos_embed.data[:, 3:] = 0.5
    larger = adapt(model, classes=None, seed=1, img_size=48, drop_path=0.2)
    expected = torch.cat([model.network.pos_embed[:, :3], torch.full((1, 36, 8), 0.5)], 1)
    torch.testing.assert_close(larger.network.pos_embed, expected)
    rates = [(block.drop_path2.drop_prob, width) for block, width in blocks_of(larger)]
    assert rates == [(0, 8), (pytest.approx(0.1), 8), (pytest.approx(0.2), 8)]


def test_pretrained_weights_start_scoring_and_training_but_no_file_needs_them(convs, monkeypatch, tmp_path):
    arch = convs.Convs(8, 2, GEOMETRY)
    published = vitlab.build(arch, 7)
    monkeypatch.setattr(
        convs.ConvNetworks,
        "load_pretrained",
        lambda _, own, arch: bool(own.load_state_dict(published.state_dict())),
    )
    assert vitlab.score(arch, M1, images=IMAGES) == pytest.approx(by_hand(published, IMAGES), rel=1e-5)
    save_checkpoint(tmp_path / "model.ckpt", from_arch(arch, seed=0))
    monkeypatch.setattr(convs.ConvNetworks, "load_pretrained", None)
    loaded = load_checkpoint(tmp_path / "model.ckpt")
    assert loaded.spec.trained and loaded.spec.arch == arch
    assert torch.equal(loaded.network(IMAGES), published(IMAGES))


def test_a_bare_state_dict_needs_its_architecture(convs, tmp_path):
    network = vitlab.build(arch := convs.Convs(8, 2, GEOMETRY), 5)
    torch.save(network.state_dict(), tmp_path / "bare.pt")
    assert torch.equal(vitlab.load(tmp_path / "bare.pt", arch=arch)(IMAGES), network(IMAGES))
    with pytest.raises(VitlabError, match="give its architecture as arch"):
        vitlab.load(tmp_path / "bare.pt")


def test_a_supernet_of_ones_own_is_sliced_and_inherited_from(convs, monkeypatch):
    plain = convs.ConvNetworks.build

    class Shared(vitlab.Supernet):
        def __init__(self, arch, seed):
            super().__init__()
            self.arch, self.whole = arch, plain(None, arch, seed)

        def holds(self, arch):
            return arch.width == self.arch.width and arch.depth <= self.arch.depth

        def forward(self, x, arch=None):
            return self.whole.head(self.whole.layers[: (arch or self.arch).depth](self.whole.stem(x)))

    monkeypatch.setattr(convs.ConvNetworks, "build", staticmethod(Shared))
    supernet, archs = (
        vitlab.build(convs.Convs(8, 3, GEOMETRY)),
        [convs.Convs(8, n, GEOMETRY) for n in (1, 2, 3)],
    )
    for parameter in supernet.parameters():
        nn.init.normal_(parameter, generator=torch.Generator().manual_seed(parameter.numel()))
    inputs = images(50, GEOMETRY)
    labels = supernet(inputs, archs[1]).argmax(1)
    expected = [2.0 * (supernet(inputs, arch).argmax(1) == labels).sum().item() for arch in archs]
    assert (
        InheritedScorer(supernet, [(inputs, labels)], "noise")(archs) == expected and len(set(expected)) > 1
    )
    with pytest.raises(VitlabError, match="does not fit"):
        supernet.extract(convs.Convs(16, 1, GEOMETRY))


def test_cached_scores_follow_a_familys_source_but_not_its_place(load_convs, tmp_path):
    def served(*source):
        archs, scorer = (
            list(load_convs(*source).space()),
            vitlab.ForwardScorer(M1, cache_dir=tmp_path / "cache"),
        )
        scorer.prepare(archs)
        found = len(scorer.cached(archs))
        scorer(archs)
        return found

    assert [served(""), served("", "moved"), served("EDITED = 1\n", "moved")] == [0, 6, 0]


@pytest.mark.parametrize(
    "strategy",
    ["proxy=snip dataset=shapes proxy.num_inputs=2", "search=pareto search.cost=latency_ms proxy=params"],
)
def test_each_candidate_is_timed_whole_and_once(load_convs, tmp_path, monkeypatch, strategy):
    timed = []

    def time_networks(self, archs):
        timed.extend((arch.text, self.seconds) for arch in archs)
        return [float(arch.depth) for arch in archs]

    monkeypatch.setattr(Stopwatch, "time_networks", time_networks)
    load_convs()
    keys = ("task=search", "+supernet._target_=my_convs.space", *strategy.split(), *QUIET)
    keys += ("search.max_latency_ms=2", "hydra.run.dir=run")
    run_here(*keys, cwd=tmp_path).succeeded()
    lines = {row["arch"] for row in read_rows(tmp_path / "run/history.csv")}
    assert lines == {f"convs:w{width}:l{depth}:i32:p8:c10" for width in (8, 16) for depth in (1, 2)}
    assert read_result(tmp_path / "run")["metrics"]["latency_measured_ms"] <= 2
    assert len(timed) == len(set(timed))
    assert json.loads((tmp_path / "run/latency.json").read_text())["milliseconds"].keys() > lines

    load_convs("EDITED = 1\n")
    run_here(*keys, cwd=tmp_path).refused("family convs")
