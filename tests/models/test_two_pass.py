import math

import pytest
import timm
import torch
import torch.nn.functional as F

from tests.calibration.networks import DEPTH, KINDS, PAPER, backbone, batch, stirred, two_pass
from vitlab.errors import VitlabError
from vitlab.models.model_spec import Feedback
from vitlab.models.timm_layout import refuse_by_name
from vitlab.models.two_pass import Stream, TwoPass


@pytest.mark.parametrize("kind", [*PAPER, "deit_tiny_distilled", "deit_small_distilled", *KINDS])
def test_a_wrapped_model_starts_with_the_backbones_logits(kind):
    network, (images, _) = stirred(backbone(kind).network, 0.02), batch(dtype=torch.float32)
    keys = list(network.state_dict())
    wrapped = TwoPass(network, Feedback((1, 3)))
    torch.testing.assert_close(wrapped(images), network(images), rtol=0, atol=1e-5)
    assert list(network.state_dict()) == keys


def normalised(x):
    return (x - x.mean()) / math.sqrt(x.var(correction=0) + 1e-5)


def feedback_by_loops(model, inputs, last):
    """s·A and s·b of one image, an entry at a time."""
    count, deep, terms = len(last), [normalised(token) for token in last], {}
    for layer, module in zip(model.feedback.spec.layers, model.feedback.layers, strict=True):
        shallow, u, v = [normalised(token) for token in inputs[layer]], module.u.weight, module.v.weight
        a = torch.stack([torch.stack([(u @ x) @ (v @ y) / math.sqrt(len(u)) for y in deep]) for x in shallow])
        w = [math.exp(x @ y / (x.norm() * y.norm())) for x, y in zip(shallow, deep, strict=True)]
        b = torch.zeros_like(last)
        for i in range(count if module.mlp else 0):
            b[i] = module.mlp(deep[i]) * w[i] * count / sum(w)
        terms[layer] = a, b
    total = sum(math.exp(a[0, 0]) for a, _ in terms.values())
    adds_logits = model.feedback.spec.modes != "values"
    return {
        layer: (math.exp(a[0, 0]) / total * a * adds_logits, math.exp(a[0, 0]) / total * b)
        for layer, (a, b) in terms.items()
    }


def block_by_loops(block, x, added_logits, added_values):
    normed, heads = block.norm1(x), block.attn.num_heads
    q, k, _ = block.attn.qkv(normed).view(len(x), 3, heads, -1).unbind(1)
    v = block.attn.qkv(normed + added_values).view(len(x), 3, heads, -1)[:, 2]
    mixed = torch.zeros_like(v)
    for i in range(len(x)):
        for head in range(heads):
            weights = (k[:, head] @ q[i, head] / math.sqrt(q.shape[-1]) + added_logits[i]).exp()
            mixed[i, head] = weights @ v[:, head] / weights.sum()
    x = x + block.ls1(block.attn.proj(mixed.flatten(1)))
    return x + block.ls2(block.mlp(block.norm2(x)))


@pytest.mark.parametrize(
    ("kind", "layers", "modes"),
    [
        ("plain", (2, 3), "both"),
        ("dinov2", (1, 3), "both"),
        ("distilled", (2,), "attention"),
        ("pooled", (1, 2), "values"),
    ],
)
@torch.no_grad()
def test_feedback_follows_the_equations(kind, layers, modes):
    model, (images, _) = two_pass(kind, layers, modes=modes), batch(2)
    vit = model.backbone
    for image, logits in zip(images, model(images), strict=True):
        x = first = vit._pos_embed(vit.patch_embed(image[None]))[0]
        inputs = {}
        for layer, block in enumerate(vit.blocks, 1):
            inputs[layer], first = first, block(first[None])[0]
        terms = feedback_by_loops(model, inputs, first)
        for layer, block in enumerate(vit.blocks, 1):
            x = block_by_loops(block, x, *terms[layer]) if layer in terms else block(x[None])[0]
        torch.testing.assert_close(logits, vit.forward_head(vit.norm(x[None]))[0])
    assert (model(images) - vit(images)).abs().max() > 1e-3


@torch.no_grad()
def test_autoformer_feedback_shifts_only_values_and_logits():
    model, (images, _) = two_pass("autoformer", (2,)), batch(2)
    stream, block, grid = Stream(model), model.backbone.blocks[1], model.backbone.grid
    trace = stream.trace(images)
    x, (logits, values) = trace.tokens[1], trace.offsets[2]
    normed, attn = block.attn_layer_norm(x), block.attn

    def third(tokens, index):
        bias = attn.qkv.bias.chunk(3)[index]
        return F.linear(tokens, attn.qkv.weight[index::3], bias).unflatten(-1, (2, 64))

    q, k, v = third(normed, 0), third(normed, 1), third(normed + values, 2)
    offsets = [  # [query, key, 64]
        torch.einsum("kl,qlc->qkc", grid.lines, tables()[grid.table_rows])
        for tables in (attn.rel_pos_embed_k, attn.rel_pos_embed_v)
    ]
    scores = torch.einsum("bqhc,bkhc->bhqk", q, k) + torch.einsum("bqhc,qkc->bhqk", q, offsets[0])
    weights = (scores / 8 + logits[:, None]).softmax(-1)
    mixed = torch.einsum("bhqk,bkhc->bqhc", weights, v) + torch.einsum("bhqk,qkc->bqhc", weights, offsets[1])
    x = x + attn.proj(mixed.flatten(2))
    torch.testing.assert_close(trace.tokens[2], x + block.fc2(F.gelu(block.fc1(block.ffn_layer_norm(x)))))


def test_detach_decides_whether_the_first_pass_has_a_gradient():
    model, (images, _) = two_pass("plain", (2,)).train(), batch()
    last_block = model.backbone.blocks[-1].mlp.fc2.weight

    def gradient():
        offset = Stream(model).trace(images).offsets[2]
        return torch.autograd.grad(offset.values.square().sum(), last_block, allow_unused=True)[0]

    assert gradient() is None
    model.detach = False
    assert gradient().any()


def test_under_autocast_the_second_pass_trains_the_weights_that_the_first_has_cast():
    model, (images, _) = two_pass("plain").float().train(), batch(dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(images).square().sum()
    loss.backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


def test_a_stream_can_be_entered_at_any_layer():
    stream, (images, _) = Stream(two_pass("plain")), batch()
    for layer in range(DEPTH + 1):
        resumed = stream.continued(stream.trace(images, until=layer))
        assert torch.equal(resumed.decision, stream.trace(images).decision)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("test_resnet", {}, "it is a ResNet"),
        ("test_vit2", {}, "no class token"),
        ("test_vit", {"global_pool": "max"}, "pools tokens by 'max'"),
        ("vit_small_patch16_18x2_224", {"depth": 1}, "not the usual"),
    ],
)
def test_other_networks_are_refused(name, options, cause):
    with pytest.raises(VitlabError, match=cause):
        Stream(timm.create_model(name, **options))


def test_a_name_alone_can_be_refused():
    refuse_by_name("timm/deit_tiny_patch16_224.fb_in1k")
    with pytest.raises(VitlabError, match="swin_transformer family"):
        refuse_by_name("swin_tiny_patch4_window7_224.ms_in1k")


@pytest.mark.parametrize("kind", KINDS)
def test_the_lean_trace_decides_like_the_whole_one(kind):
    model, (images, _) = two_pass(kind), batch()
    for stream in (Stream(model), Stream(model.backbone)):
        torch.testing.assert_close(stream.lean_trace(images).decision, stream.trace(images).decision)


@pytest.mark.parametrize(
    "options", [{"dynamic_img_size": True}, {"no_embed_class": True, "reg_tokens": 2}, {"pos_embed": "none"}]
)
def test_every_kind_of_position_embedding_gives_timms_logits(options):
    network = stirred(timm.create_model("test_vit", img_size=32, **options))
    images = torch.randn(2, 3, *[48 if "dynamic_img_size" in options else 32] * 2)
    stream = Stream(network)
    torch.testing.assert_close(stream.logits(stream.trace(images)), network(images))
