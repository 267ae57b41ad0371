"""ViT-Bench's network for AutoFormer's genes."""

import pickle
from dataclasses import replace
from random import Random

import pytest
import torch
from timm.models.vision_transformer import Block
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tests.proxies.miniatures import GEOMETRY, images, trained
from vitlab.benchmarks.space_files import load_space
from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.models.checkpoints import load_checkpoint
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.autoformer.architecture import VitBenchArch, as_family
from vitlab.spaces.costs import count_flops, count_macs, count_params
from vitlab.spaces.dialects import parse_architecture, to_mapping
from vitlab.spaces.shapes import block_shapes
from vitlab.spaces.space_fields import parse_space

ARCH = VitBenchArch(24, (3, 4), (2, 1.5), GEOMETRY)


def test_a_block_is_timms_plain_one():
    network, x = trained(ARCH), 0.01 * torch.randn(2, 26, 24)  # small, so that ε matters
    for layer, (block, shape) in enumerate(zip(network.blocks, block_shapes(ARCH), strict=True), 1):
        theirs = Block(
            24, shape.heads, shape.hidden / 24, True, norm_layer=lambda n, **_: torch.nn.LayerNorm(n, 1e-6)
        )
        theirs.norm1.load_state_dict(block.attn_layer_norm.state_dict())
        theirs.norm2.load_state_dict(block.ffn_layer_norm.state_dict())
        theirs.mlp.fc1, theirs.mlp.fc2 = block.fc1, block.fc2
        qkv = torch.cat([block.attn.qkv.weight[third::3] for third in range(3)])
        theirs.attn.load_state_dict(block.attn.state_dict() | {"qkv.weight": qkv})
        torch.testing.assert_close(network.layout().block(layer, x), theirs(x))


def test_costs_are_those_of_the_built_network():
    network = AutoFormer(ARCH)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(images())
    assert count_params(ARCH) == sum(tensor.numel() for tensor in network.parameters())
    assert count_flops(ARCH) == count_macs(ARCH) == counter.get_total_flops() // 2


def test_it_keeps_its_family_in_every_form():
    mapping = to_mapping(ARCH)
    for form in (ARCH.text, mapping, mapping | {"space": "vitbench_autoformer"}):
        assert parse_architecture(form) == ARCH != as_family(ARCH, "autoformer")
    assert pickle.loads(pickle.dumps(ARCH)) == replace(ARCH) == ARCH
    space = load_space("vitbench_autoformer")
    assert (drawn := space.draw(Random(0))) in space
    assert drawn not in load_space("autoformer_tiny")


def test_a_score_is_the_same_in_any_company():
    archs, proxy = [ARCH, VitBenchArch(35, (5, 7, 1), (3, 1, 1), GEOMETRY)], FeatureProxy(estimator="abs")
    alone = [ForwardScorer(proxy)([arch])[0] for arch in archs]
    assert ForwardScorer(proxy)(archs) == pytest.approx(alone, rel=1e-6)


def test_heads_that_do_not_divide_a_width_are_refused():
    with pytest.raises(VitlabError, match="3 do not divide 32"):
        parse_space(
            {"family": "vitbench", "embed_dim": [24, 32, 48], "depth": 2, "num_heads": [2, 3], "mlp_ratio": 2}
        )


def test_a_bare_state_dict_loads_with_its_architecture(tmp_path):
    network, inputs = trained(ARCH).eval(), images(2)
    torch.save(network.state_dict(), tmp_path / "bare.pth")
    assert torch.equal(load_checkpoint(tmp_path / "bare.pth", arch=ARCH).network(inputs), network(inputs))
    with pytest.raises(VitlabError, match="for a vitbench network, give arch"):
        load_checkpoint(tmp_path / "bare.pth")
