import math

import pytest
import torch
import torch.nn.functional as F

from tests.calibration.networks import DEPTH, KINDS, backbone, batch, stirred, two_pass
from vitlab.calibration.relevance import relevance
from vitlab.calibration.rules import lrp_rules
from vitlab.models.two_pass import Stream

LAYERS = range(DEPTH + 1)


@torch.no_grad()
def bias_free(kind):
    network = stirred(backbone(kind).network).double()
    for name, parameter in network.named_parameters():
        if name.endswith("bias") or "rel_pos_embed_v" in name:  # AutoFormer's value tables act as biases
            parameter.zero_()
    return network


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_relevance_sums_to_the_logit_at_every_layer(kind, fused):
    network, (images, labels) = bias_free(kind), batch()
    for module in network.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = fused
    found, logits = relevance(network, images, labels, LAYERS), network(images).detach()
    own = logits[range(len(labels)), labels]
    torch.testing.assert_close(found.logits, logits)
    for layer in LAYERS:
        torch.testing.assert_close(found.tokens[layer].sum((1, 2)), own)
    torch.testing.assert_close(found.dimensions[:, -1].sum(1), own)
    plain = relevance(network, images, labels, [0], "gradient").tokens[0].sum((1, 2))
    assert not torch.allclose(plain, own, atol=1e-3)


def test_at_the_head_it_is_the_vector_times_the_classs_weights():
    (images, labels), network = batch(), stirred(backbone("distilled").network).double()
    tokens = network.forward_features(images)
    halves = tokens[:, 0] * network.head.weight[labels], tokens[:, 1] * network.head_dist.weight[labels]
    found = relevance(network, images, labels, [DEPTH]).dimensions[:, 0]
    torch.testing.assert_close(found, torch.cat(halves, 1) / 2)


def norm_by_hand(norm, x):
    centred = x - x.mean(-1, keepdim=True)
    return (
        centred / (centred.var(-1, correction=0, keepdim=True) + norm.eps).sqrt().detach() * norm.weight
        + norm.bias
    )


@pytest.mark.parametrize("has_feedback", [False, True])
def test_one_block_down_it_follows_the_rules_written_out(has_feedback):
    model, (images, labels) = two_pass("plain", (DEPTH,)), batch()
    vit = model.backbone
    network, block = model if has_feedback else vit, vit.blocks[-1]
    with torch.no_grad():
        trace = Stream(network).trace(images)
    added_logits, added_values = trace.offsets[DEPTH] if has_feedback else (torch.zeros(1, 1, 1), 0)
    x = trace.tokens[DEPTH - 1].requires_grad_()
    normed = norm_by_hand(block.norm1, x)
    q, k, _ = block.attn.qkv(normed).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
    v = block.attn.qkv(normed + added_values).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)[2]
    weights = (q @ k.mT / math.sqrt(8) + added_logits[:, None]).softmax(-1).detach()
    y = x + block.attn.proj((weights @ v).transpose(1, 2).flatten(2))
    hidden = block.mlp.fc1(norm_by_hand(block.norm2, y))
    y = y + block.mlp.fc2(hidden * (F.gelu(hidden) / hidden).detach())
    vit.head(norm_by_hand(vit.norm, y)[:, 0])[range(len(labels)), labels].sum().backward()
    found = relevance(network, images, labels, [DEPTH - 1])
    torch.testing.assert_close(found.tokens[DEPTH - 1], x * x.grad)
    torch.testing.assert_close(found.dimensions[:, 0], (x * x.grad)[:, 0])


def test_where_the_head_pools_it_is_that_of_the_pooled_tokens():
    found = relevance(bias_free("pooled"), *batch(), [1])
    torch.testing.assert_close(found.dimensions[:, 0], found.tokens[1][:, 1:].sum(1))


@pytest.mark.parametrize("kind", ["plain", "autoformer"])
def test_it_depends_neither_on_the_batch_nor_on_the_other_layers(kind):
    network, (images, labels) = two_pass(kind), batch()
    together = relevance(network, images, labels, LAYERS).dimensions
    for index in range(len(labels)):
        layer = index % len(LAYERS)
        alone = relevance(network, images[index : index + 1], labels[index : index + 1], [layer])
        torch.testing.assert_close(alone.dimensions[0, 0], together[index, layer])


def test_later_gradients_are_untouched_even_after_an_error():
    network, (images, labels) = two_pass("dinov2_swiglu_and_mean"), batch()

    def gradients():
        return torch.autograd.grad(F.cross_entropy(network(images), labels), list(network.parameters()))

    before = gradients()
    relevance(network, images, labels, [0])
    with pytest.raises(ZeroDivisionError), lrp_rules(network):
        raise ZeroDivisionError
    assert all(parameter.grad is None for parameter in network.parameters())
    torch.testing.assert_close(gradients(), before, rtol=0, atol=0)
