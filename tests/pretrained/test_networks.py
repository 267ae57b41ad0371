from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from tests.calibration.test_patch_relevance import without_biases
from tests.pretrained.backbones import save_backbone
from vitlab import FAMILY_CHECKS, load, parse_architecture
from vitlab.calibration.patch_relevance import patch_relevance
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_arch
from vitlab.models.counting import measured_costs
from vitlab.models.embeddings import with_embeddings
from vitlab.models.exporting import onnx_model
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.models.pretrained.merging import merge_tokens
from vitlab.models.pretrained.narrowing import refit
from vitlab.models.pretrained.network import CutViT
from vitlab.models.pretrained.sources import source_named
from vitlab.models.probabilities import class_logits
from vitlab.models.runtimes import OnnxNetwork
from vitlab.search.archive import Archive
from vitlab.search.strategies import ParetoSearch
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.space import Genes, PretrainedSpace
from vitlab.spaces.space import MutationRates
from vitlab.tasks.tailor.timing import cheapest, first_timings

KINDS = {
    "plain": {},
    "layer scale and registers": {"name": "vit_small_patch14_reg4_dinov2"},
    "SwiGLU": {"name": "vit_giant_patch14_dinov2"},
    "two prefix tokens": {"name": "deit_tiny_distilled_patch16_224"},
    "norm after the mean": {"global_pool": "avg"},
    "norm before the blocks": {"name": "vit_base_patch16_clip_quickgelu_224"},
    "no qkv bias": {"qkv_bias": False},
    "wide and grey, with one logit": {
        "img_size": [24, 40],
        "in_chans": 1,
        "logits": 1,
        "classes": ("a", "b"),
    },
}


def images(count=3, size=32, seed=0):
    return torch.randn(count, 3, size, size, generator=torch.Generator().manual_seed(seed))


@pytest.fixture
def source(tmp_path):
    def make(**options):
        network = save_backbone(tmp_path / "backbone.ckpt", **options)
        return source_named(str(tmp_path / "backbone.ckpt")), network

    return make


def space_of(source):
    shares = {"merge": (0, 0.1, 0.4), "merge_from": (0, 0.5), "heads": (0.5, 1), "mlp": (0.25, 1)}
    return PretrainedSpace("mini", opened=(source.whole,), min_size=8, skips=1, **shares)


@pytest.mark.parametrize("kind", KINDS)
def test_the_uncut_network_is_timms_and_every_cut_costs_what_its_formula_says(source, kind):
    source, network = source(**KINDS[kind])
    inputs = torch.randn(
        3, *source.spec.preprocessing.input_shape, generator=torch.Generator().manual_seed(0)
    )
    torch.testing.assert_close(
        source.cut(source.whole, own_head=True)(inputs), class_logits(network(inputs)), atol=1e-5, rtol=1e-4
    )
    rng = Random(0)
    for arch in (space_of(source).draw(rng) for _ in range(8)):
        channels, *size = arch.input_shape
        assert measured_costs(CutViT(arch), size, channels) == (arch.params, arch.macs), arch.text
        assert parse_architecture(arch.text) == arch


def test_a_cut_of_a_tall_backbone_is_timms_at_that_size(source):
    source, network = source(img_size=[48, 24])
    network.set_input_size(img_size=(32, 16))
    cut, inputs = source.cut(source.whole.at_size(32), own_head=True), images()[..., :16]
    torch.testing.assert_close(cut(inputs), network(inputs), atol=1e-5, rtol=1e-4)


def test_a_cut_runs_the_blocks_that_it_keeps_at_its_own_size(source):
    source, network = source()
    arch = replace(source.whole.at_size(16), reach=3, skipped=(1,))
    network.set_input_size(img_size=(16, 16))
    network.blocks = nn.Sequential(network.blocks[0], network.blocks[2])
    torch.testing.assert_close(source.cut(arch, own_head=True)(images(size=16)), network(images(size=16)))


@pytest.mark.parametrize(("patches", "merged"), [(8, 3), (7, 3), (2, 1)])
def test_merging_equals_a_plain_loop(patches, merged):
    generator = torch.Generator().manual_seed(patches)
    tokens, keys = torch.randn(2, 1, patches + 2, 5, generator=generator)
    counts = torch.randint(1, 4, (1, patches + 2, 1), generator=generator).float()
    first, second = range(2, patches + 2, 2), range(3, patches + 2, 2)
    matches = [
        max((float(torch.cosine_similarity(keys[0, a], keys[0, b], 0)), a, b) for b in second) for a in first
    ]
    groups = {index: [index] for index in range(patches + 2)}
    for _, a, b in sorted(matches)[-merged:]:
        groups[b] += groups.pop(a)
    expected = [
        [*((tokens * counts)[0, g].sum(0) / counts[0, g].sum()).tolist(), float(counts[0, g].sum())]
        for g in groups.values()
    ]
    found = torch.cat(merge_tokens(tokens, counts, keys, merged, prefix=2), -1)[0].tolist()
    torch.testing.assert_close(torch.tensor(found[:2]), torch.tensor(expected[:2]))
    torch.testing.assert_close(torch.tensor(sorted(found)), torch.tensor(sorted(expected)))


def test_merging_equal_tokens_changes_no_output(source):
    """It holds only if attention and the mean both weigh a token by the patches that it holds."""
    source, _ = source()
    source.weights["pos_embed"].zero_()
    flat, whole = images(size=1).expand(-1, -1, 32, 32), replace(source.whole, pooling="both")
    torch.testing.assert_close(
        source.cut(replace(whole, merge=3)).features(flat), source.cut(whole).features(flat)
    )


def test_late_merging_leaves_the_first_blocks_alone(source):
    source, _ = source()
    late = replace(source.whole, reach=4, skipped=(1,), merge=6, merge_from=2)
    assert late.tokens == [(17, 0), (17, 6), (11, 5)]
    assert ":r6f2:" in late.text and "merging 6 in the last 2" in late.title
    network, plain = source.cut(late), source.cut(source.whole)
    first, own = (each.blocks[0](each.embed(images())).values for each in (network, plain))
    assert torch.equal(first, own) and [block.merged for block in network.blocks] == [0, 6, 5]
    for merging in ("r6f4", "r0f2"):
        with pytest.raises(VitlabError, match="cannot be the first to merge"):
            parse_architecture(late.text.replace("r6f2", merging))


def test_a_repair_merges_no_more_than_the_budget_needs(source):
    space = replace(space_of(source()[0]), heads=(1,), mlp=(1,), skips=0)
    whole = space.wholes[0]
    members = [
        space.build(Genes(whole, 32, whole.reach, "both", (), share, merge_from=0.5)) for share in space.merge
    ]
    assert members[0].macs > members[1].macs > members[2].macs
    for wanted in members:
        repairer = space.repairer(Budget((Limit("flops", count_macs, most=wanted.macs),)))
        assert repairer.repair(members[-1], Random(0)) == wanted


def test_where_merging_costs_time_a_repair_keeps_the_size(source):
    space = space_of(source()[0])
    merging = space.build(Genes(space.wholes[0], 32, 4, "both", (), 0.4))
    budget = Budget((Limit("latency_ms", lambda arch: arch.patches + 5 * bool(arch.merge), most=16),))
    assert space.repairer(budget).repair(merging, Random(0)) == replace(merging, merge=0)


def test_a_front_is_searched_among_members_that_merge_too(source):
    search = ParetoSearch(space_of(source()[0]), Budget(()), count_macs, population=20)
    assert {bool(arch.merge) for arch in search.ask(Archive(), Random(0))} == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_draws_of_any_space_are_members_between_its_extremes(source, seed):
    rng = Random(seed)
    changes = {"merge": rng.choice([(0.4,), (0, 0.4)]), "merge_from": (0.25, 0.5), "skips": seed % 3}
    space = replace(space_of(source()[0]), min_size=24, min_depth=0.5, heads=(1,), mlp=(1,), **changes)
    costs = [arch.macs for arch in space.extremes()]
    for arch in (space.draw(rng) for _ in range(300)):
        assert arch in space and min(costs) <= arch.macs <= max(costs)


def test_the_size_of_a_space_counts_its_members(source):
    space = replace(space_of(source()[0]), heads=(1,), mlp=(1,), skips=0, pooling=("both",))
    rng = Random(0)
    assert space.size == len({space.draw(rng) for _ in range(2000)})


@pytest.mark.parametrize("group", [1, 4])
def test_narrowing_drops_what_the_rest_reconstruct(group):
    generator = torch.Generator().manual_seed(0)
    free = torch.randn(500, 3 * group, generator=generator)
    inputs = torch.cat([free, 2 * free[:, :group] + 1], 1)
    layer = nn.Linear(4 * group, 6)
    kept, weight, bias = refit(inputs, layer, group, wanted=3)
    assert {1, 2} < set(kept.tolist())
    narrow = inputs.unflatten(1, (4, group))[:, kept].flatten(1)
    torch.testing.assert_close(narrow @ weight.T + bias, layer(inputs), atol=0.02, rtol=0)


@pytest.mark.parametrize("kind", ["plain", "SwiGLU"])
def test_a_narrowed_network_is_smaller_and_nearer_than_a_sliced_one(source, kind):
    source, _ = source(**KINDS[kind])
    arch = replace(source.whole, heads=3, hidden=source.whole.hidden // 2)
    whole, narrowed = source.cut(source.whole), source.cut(arch, images(128))
    assert sum(p.numel() for p in narrowed.parameters()) == arch.params < source.whole.params
    wanted = whole.features(images(32, seed=1))
    for block in whole.blocks:
        block.proj.weight.data[:, 24:], block.fc2.weight.data[:, arch.hidden :] = 0, 0
    errors = [(each.features(images(32, seed=1)) - wanted).square().mean() for each in (narrowed, whole)]
    assert errors[0] < errors[1] / 1.5


def test_a_cut_reloads_without_its_backbone_and_exports_for_any_batch(source, tmp_path):
    source, _ = source()
    model = from_arch(replace(source.whole, reach=2, merge=3, pooling="both"), seed=0)
    save_checkpoint(tmp_path / "cut.ckpt", model)
    (tmp_path / "backbone.ckpt").unlink()
    source_named.cache_clear()
    exported = OnnxNetwork(onnx_model(model), threads=1)
    for batch in (images(1), images(7)):
        torch.testing.assert_close(load(tmp_path / "cut.ckpt")(batch), model.network(batch))
        torch.testing.assert_close(exported(batch), model.network(batch), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "cause"), [("resnet18", "it is a ResNet"), ("vit_base_patch16_siglip_224", "no class token")]
)
def test_an_unsupported_network_is_refused_by_name_without_a_download(name, cause):
    with pytest.raises(VitlabError, match=f"{name} cannot be tailored: .*{cause}"):
        source_named(name)


def test_children_stay_in_the_space_and_repairs_in_the_budget(source):
    space, rng = space_of(source()[0]), Random(0)
    budget = Budget((Limit("flops", count_macs, most=300_000),))
    costs = [arch.macs for arch in space.extremes()]
    for _ in range(100):
        first, second = space.draw(rng), space.draw(rng)
        for child in (space.mutate(first, MutationRates(), rng), space.cross(first, second, rng)):
            repaired = space.repairer(budget).repair(child, rng)
            assert child in space and repaired in space and repaired.macs <= 300_000
            assert min(costs) <= child.macs <= max(costs)


@pytest.mark.parametrize("check", FAMILY_CHECKS)
def test_the_checks_of_every_family(source, check):
    check(replace(space_of(source()[0]), heads=(1,), mlp=(1,)))


def test_the_first_timings_show_what_blocks_and_merges_cost(source):
    def true(arch):
        return 0.1 * arch.depth + 0.2 * sum(bool(merged) for _, merged in arch.tokens) + arch.macs / 1e6

    space = replace(space_of(source()[0]), heads=(1,), mlp=(1,), skips=0, pooling=("both",))
    timed = first_timings(space, SimpleNamespace(of_arch=true), true(cheapest(space)), 1.2)
    deep = space.build(Genes(space.wholes[0], 24, 4, "both", (), 0.4, merge_from=0.5))
    assert deep not in timed and LatencyModel(timed)(deep) == pytest.approx(true(deep), rel=0.05)


def test_latency_is_predicted_from_a_few_timings(source):
    space, rng = space_of(source()[0]), Random(0)
    archs = [space.draw(rng) for _ in range(30)]
    true = {arch: 0.1 + 0.05 * arch.depth + arch.macs / 1e6 for arch in archs}
    predicted = LatencyModel({arch: true[arch] for arch in archs[:8]})
    assert list(map(predicted, archs)) == pytest.approx([true[arch] for arch in archs], rel=0.01)


@pytest.mark.parametrize("kind", ["plain", "SwiGLU"])
def test_a_cut_that_merges_tokens_gives_embeddings_and_conserves_relevance(source, kind):
    space = space_of(source(**KINDS[kind])[0])
    draws = (space.draw(Random(seed)) for seed in range(100))
    model = from_arch(arch := next(arch for arch in draws if arch.merge and arch.patches > 4), seed=0)
    network, batch = without_biases(model.network.eval()), images(size=arch.geometry.img_size).double()
    logits, embeddings = with_embeddings(model)(batch)
    torch.testing.assert_close(embeddings, network.features(batch))
    found = patch_relevance(network, batch, torch.zeros(3, dtype=torch.long), 8)
    torch.testing.assert_close(found.sum((1, 2)), logits[:, 0] - logits.mean(1))


@pytest.mark.parametrize(("size", "merge"), [(32, 0), (32, 1), (48, 1)])
def test_bfloat16_gives_the_gradients_of_32_bits(source, size, merge):
    """On a CPU it has a stem and an attention of its own. Flat pictures leave merging no near tie to flip."""
    source, _ = source()
    if merge:
        source.weights["pos_embed"].zero_()
    pictures = images(size=1).expand(-1, -1, size, size) if merge else images()
    network = source.cut(replace(source.whole.at_size(size), pooling="both", merge=merge))
    weights = [network.patch_embed.weight, *network.blocks.parameters()]

    def gradient(is_mixed):
        with torch.autocast("cpu", enabled=is_mixed):
            loss = network.features(pictures).sin().sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])

    exact = gradient(False)
    assert 0 < (gradient(True) - exact).norm() < 0.05 * exact.norm()


def test_merging_has_the_gradient_of_its_means():
    generator = torch.Generator().manual_seed(0)
    tokens, keys = (torch.randn(2, 9, 3, generator=generator, dtype=torch.float64) for _ in range(2))
    counts = torch.randint(1, 4, (2, 9, 1), generator=generator).double()
    assert torch.autograd.gradcheck(lambda x: merge_tokens(x, counts, keys, 3, 1)[0], tokens.requires_grad_())
