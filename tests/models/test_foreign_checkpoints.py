"""State dicts as training scripts save them, against the modules that wrote them."""

import copy
from argparse import Namespace
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from tests.models.classifiers import SUBNET, logits, shake, trained
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import Unrecorded, load_checkpoint, save_checkpoint
from vitlab.models.classifier import adapt
from vitlab.models.head_activation import settled_by_labels
from vitlab.models.network_search import find_network
from vitlab.models.portable.folder import write_folder
from vitlab.models.portable.forms import InexpressibleError
from vitlab.models.portable.to_timm import timm_folder
from vitlab.models.portable.to_transformers import transformers_folder
from vitlab.models.vit_shapes import heads_shown

WIDTH = 24
SMALL = {"img_size": 32, "patch_size": 8, "embed_dim": WIDTH, "depth": 2, "num_heads": 3, "num_classes": 5}


def vit(**options):
    return shake(VisionTransformer(**SMALL | options))


def under(prefix, module):
    return {prefix + key: tensor for key, tensor in module.state_dict().items()}


def notes(classifier):
    return " ".join(classifier.notes)


@pytest.fixture
def load(tmp_path):
    def load(content, *, num_heads=3, head=None, head_activation=None, **options):
        torch.save(content, path := tmp_path / "weights.pth")
        return load_checkpoint(path, unrecorded=Unrecorded(num_heads, head, head_activation), **options)

    return load


@pytest.fixture
def assert_gives(tmp_path):
    """The model gives the writer's outputs, does so from vitlab's own file, and takes a new head."""

    @torch.no_grad()
    def check(classifier, writer):
        images = torch.randn(2, *classifier.spec.preprocessing.input_shape, generator=torch.manual_seed(0))
        save_checkpoint(tmp_path / "model.ckpt", classifier)
        reloaded = load_checkpoint(tmp_path / "model.ckpt")
        assert reloaded.spec == classifier.spec
        for model in (classifier, reloaded):
            torch.testing.assert_close(model.network(images), writer(images), rtol=0, atol=1e-4)
        assert adapt(reloaded, classes=9, seed=0).network(images).shape == (2, 9)

    return check


# Where the network is

NAMES = st.lists(st.sampled_from(["module", "norm", "blocks", "0", "x_y", "encoder", "head"]), max_size=3)
STATE = vit().state_dict()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(entries=NAMES, wrappers=NAMES, is_named=st.booleans())
def test_the_network_is_found_under_any_names(entries, wrappers, is_named):
    prefix = "".join(f"{name}." for name in wrappers)
    content = {prefix + key: tensor for key, tensor in STATE.items()} | {"weighting": torch.ones(5)}
    for name in entries:
        content = {name: content, "epoch": 3}
    found = find_network(content, "auto", {key: t.shape for key, t in STATE.items()} if is_named else {})
    assert found.prefix == prefix
    assert {*found.tensors, *found.beside} == {*STATE, "weighting"}


def test_a_named_cnn_beside_a_vit_and_an_optimiser(load, assert_gives):
    cnn = shake(timm.create_model("test_resnet", num_classes=3, in_chans=1))
    optimiser = torch.optim.Adam(cnn.parameters())
    cnn(torch.ones(1, 1, 32, 32)).sum().backward()
    optimiser.step()
    content = {"nets": under("a.b.", cnn) | under("guide.", vit()), "optimizer": optimiser.state_dict()}
    content["args"] = Namespace(output=Path("runs"))
    assert_gives(loaded := load(content, backbone="test_resnet", num_heads=None, img_size=32), cnn)
    assert "unused" not in notes(loaded) and "backbone.weights=nets.guide" in notes(loaded)


def test_a_familys_network_under_a_wrapper(load):
    original = trained(SUBNET)
    module = nn.ModuleDict({"net": original.network, "loss": nn.CrossEntropyLoss(torch.ones(7))})
    loaded = load({"state_dict": module.state_dict()}, num_heads=None)
    assert torch.equal(logits(loaded), logits(original)) and "unused: loss.weight" in notes(loaded)


def test_two_networks_that_fit_equally_are_both_named(load, assert_gives):
    first, second = vit(), vit(depth=3)
    for content, keys in [
        (under("left.net.", first) | under("right.net.", second), ("left", "right")),
        ({"model": first.state_dict(), "best": second.state_dict()}, ("model", "best")),
        (under("student.", first) | under("teacher.", second), ("student", "teacher")),  # no average of it
    ]:
        with pytest.raises(
            VitlabError, match=r"equally well.*weights={}, backbone.weights={}$".format(*keys)
        ):
            load(content)
        assert_gives(load(content, weights=keys[1]), second)
    assert_gives(load({"model": first.state_dict(), "best": copy.deepcopy(first).state_dict()}), first)


def test_an_average_within_the_network_that_it_follows(load, assert_gives):
    raw, average = vit(), shake(vit())
    content = raw.state_dict() | under("ema.module.", average)
    assert_gives(load(content), average)
    assert_gives(loaded := load(content, weights="raw"), raw)
    assert "unused" not in notes(loaded)


def test_a_teachers_backbone_without_its_projection(load, assert_gives):
    student, teacher, neck = vit(num_classes=0), shake(vit(num_classes=0)), nn.Linear(WIDTH, 16)
    content = {
        "student": under("module.trunk.", student) | under("module.top.", neck),
        "teacher": under("trunk.", teacher) | under("top.", neck),
    }
    assert_gives(loaded := load(content), teacher)
    assert "teacher's" in notes(loaded) and "unused: top.weight, top.bias" in notes(loaded)
    assert_gives(load(content, weights="student", head=["module.top"]), nn.Sequential(student, neck))


def test_stray_tensors_are_listed_or_refused(load, assert_gives):
    model = vit(num_classes=0)
    decoder = under("decoder_embed.", nn.Linear(WIDTH, 8)) | under("decoder_blocks.", vit().blocks)
    assert_gives(loaded := load(model.state_dict() | decoder | {"mask_token": torch.zeros(1, 1, 8)}), model)
    for words in ("decoder_embed.weight", "decoder_blocks.* (24 tensors)", "mask_token"):
        assert words in notes(loaded)
    for key in ("blocks.1.adapter.weight", "prompt_tokens", "fc_norm.weight"):
        with pytest.raises(VitlabError, match=f"has {key}, which is no part"):
            load(model.state_dict() | {key: torch.zeros(WIDTH)})


# What it is


@pytest.mark.parametrize(
    "options",
    [
        {"global_pool": "avg"},
        {"in_chans": 1, "num_classes": 1},
        {"init_values": 0.5, "no_embed_class": True, "qkv_bias": False, "mlp_ratio": 2.6},
        {"reg_tokens": 2, "pre_norm": True, "qk_norm": True, "img_size": 48},
        {"class_token": False, "global_pool": "avg"},
        {"class_token": False, "global_pool": "avg", "fc_norm": False, "reg_tokens": 1},
        {"class_token": False, "global_pool": "map"},
    ],
)
def test_shapes_show_all_but_the_heads(load, assert_gives, options):
    assert_gives(load((model := vit(**options)).state_dict()), model)
    with pytest.raises(VitlabError, match=r"backbone\.num_heads, one of 1, 2, 3$"):
        load(model.state_dict(), num_heads=None)


@pytest.mark.parametrize("size", [(32, 16), (16, 64)])
def test_a_grid_that_is_no_square(load, assert_gives, size):
    state = (model := vit(img_size=size)).state_dict()
    assert_gives(load(state, img_size=size), model)
    assert_gives(load({"model": state, "config": {"input_size": (3, *size)}}), model)
    model.set_input_size(img_size=(48, 24))
    assert_gives(load({"model": state, "img_size": size}, img_size=(48, 24)), model)


def test_a_grid_that_no_shape_shows_is_asked_for(load):
    with pytest.raises(VitlabError, match=r"8 patches.*\[16,32\] or \[32,16\]"):
        load(vit(img_size=(32, 16)).state_dict())


@pytest.mark.slow
def test_published_shapes_settle_the_network_unless_the_weights_disagree(load, assert_gives):
    model = shake(timm.create_model("deit_tiny_patch16_224", img_size=32, num_classes=2))
    assert_gives(loaded := load(model.state_dict(), num_heads=None), model)
    assert loaded.spec.licence is None
    with pytest.raises(VitlabError, match=r"differ between vit_tiny.* and deit_tiny.*backbone\.mean"):
        load(model.state_dict(), num_heads=None, require_normalisation=True)
    state = with_trained_heads(model.state_dict(), 6)
    with pytest.raises(VitlabError, match="has 3, and the weights suggest 6"):
        load(state, num_heads=None)
    assert load(state, num_heads=6).network.blocks[0].attn.num_heads == 6


def with_trained_heads(state, count):
    """Each head's query and key rows are one mixture of its own few directions."""
    generator, state = torch.manual_seed(0), dict(state)
    for key in [key for key in state if key.endswith("qkv.weight")]:
        width = state[key].shape[1]
        mixture = torch.randn(count, width // count, 4, generator=generator)
        parts = [mixture @ torch.randn(count, 4, width, generator=generator) for _ in range(3)]
        state[key] = torch.cat(parts).flatten(0, 1)
    return state


@pytest.mark.parametrize("count", [2, 4, 8])
def test_trained_weights_show_their_heads_and_initial_ones_do_not(count):
    state = vit(embed_dim=64, num_heads=count, depth=4).state_dict()
    assert (heads_shown(with_trained_heads(state, count)), heads_shown(state)) == (count, None)


@pytest.mark.slow
def test_shapes_that_several_published_networks_have(load):
    with torch.device("meta"):
        shapes = timm.create_model("vit_base_patch32_clip_224").state_dict()
    state = {key: torch.zeros(1).expand(tensor.shape) for key, tensor in shapes.items()}
    with pytest.raises(VitlabError, match=r"several networks.*name=vit_base_patch32_clip_224.*quickgelu"):
        load(state, num_heads=None)


def test_a_staged_network_is_called_that(load):
    swin = timm.create_model("swin_tiny_patch4_window7_224", embed_dim=12, depths=(1, 1), num_heads=(1, 2))
    with pytest.raises(VitlabError, match="staged transformer, such as S3"):
        load(swin.state_dict(), num_heads=None)


@pytest.mark.parametrize("hidden", [None, 12])
def test_torchvision(load, assert_gives, hidden):
    model = torchvision.models.VisionTransformer(
        32, 8, 2, 3, WIDTH, 50, num_classes=5, representation_size=hidden
    )
    assert_gives(load(under("net.", shake(model)), require_normalisation=True), model)


def test_torchvisions_preprocessing_wins_over_that_of_a_timm_name(load):
    state = torchvision.models.VisionTransformer(32, 8, 2, 3, WIDTH, 4 * WIDTH, num_classes=5).state_dict()
    content = {"model": state, "arch": "vit_tiny_patch16_224", "model_kwargs": SMALL}
    steps, own = load(content).spec.preprocessing, torchvision.models.ViT_B_16_Weights.DEFAULT.transforms()
    assert (list(steps.mean), list(steps.std)) == (own.mean, own.std)
    assert steps.crop_pct == own.crop_size[0] / own.resize_size[0]
    assert steps.interpolation == own.interpolation.value
    assert load(content | {"mean": 0.3, "std": 0.1}).spec.preprocessing.mean == (0.3,) * 3


HF = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 32,
    "patch_size": 8,
}


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (hf.ViTForImageClassification, {}),
        (hf.DeiTForImageClassification, {}),
        (hf.DeiTForImageClassificationWithTeacher, {}),
        (hf.BeitForImageClassification, {"use_relative_position_bias": True}),
        (hf.Dinov2WithRegistersForImageClassification, {}),
    ],
)
def test_a_transformers_model_inside_a_module(load, assert_gives, network, options):
    model = shake(network(network.config_class(**HF, intermediate_size=40, **options)))
    assert_gives(load({"state_dict": under("model.", model)}), lambda images: model(images).logits)


def test_a_folder_lists_stray_tensors_but_not_its_mask_token(tmp_path):
    model = hf.Dinov2Model(hf.Dinov2Config(**HF))
    model.stray = nn.Parameter(torch.ones(2))
    model.save_pretrained(tmp_path)
    assert "are unused: stray." in notes(load_checkpoint(tmp_path))


@pytest.mark.parametrize(
    ("kind", "count", "is_other"),
    [
        ("multi_label_classification", 3, True),
        ("multi_label_classification", 1, False),
        ("regression", 1, True),
    ],
)
def test_a_head_that_chooses_no_class_is_called_that(tmp_path, kind, count, is_other):
    config = hf.ViTConfig(**HF, intermediate_size=40, problem_type=kind, num_labels=count)
    hf.ViTForImageClassification(config).save_pretrained(tmp_path)
    model = load_checkpoint(tmp_path)
    assert (f"trained for {kind}" in notes(model)) == is_other == (model.spec.num_classes == 0)


@pytest.mark.parametrize("layer", [nn.Conv2d(1, 3, 1), nn.RMSNorm(WIDTH), nn.PReLU(), nn.PReLU(WIDTH)])
def test_a_layer_that_the_logits_may_pass_through_is_not_dropped(load, assert_gives, layer):
    body, head = vit(num_classes=0), nn.Linear(WIDTH, 4)
    state = under("body.", body) | under("own.", layer) | under("out.", head) | {"ce.weight": torch.ones(4)}
    with pytest.raises(VitlabError, match=r"has own.weight, which may run .* backbone.head=\[out\]"):
        load(state)
    assert_gives(load(state, head=["out"]), nn.Sequential(body, head))


def test_a_pooler_may_or_may_not_be_part_of_the_head(load, assert_gives):
    body, head = shake(hf.ViTModel(hf.ViTConfig(**HF, intermediate_size=40))), nn.Linear(WIDTH, 4)
    state = under("body.", body) | under("out.", head)
    with pytest.raises(VitlabError, match=r"head=\[out\], backbone.head=\[body.pooler.dense,out\]"):
        load(state)
    assert_gives(load(state, head=["out"]), lambda images: head(body(images).last_hidden_state[:, 0]))
    assert_gives(
        load(state, head=["body.pooler.dense", "out"]), lambda images: head(body(images).pooler_output)
    )


# Heads

HEADS = {
    "dropout": (None, lambda: [nn.Dropout(), nn.Linear(WIDTH, 5)]),
    "mae's probe": (None, lambda: [nn.BatchNorm1d(WIDTH, 1e-6, affine=False), nn.Linear(WIDTH, 5)]),
    "no activation": (None, lambda: [nn.Linear(WIDTH, 7), nn.Linear(7, 5, bias=False)]),
    "layer norm": (None, lambda: [nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 5)]),
    "relu": ("relu", lambda: [nn.Linear(WIDTH, 7), nn.ReLU(), nn.Dropout(), nn.Linear(7, 5)]),
    "norm first": ("gelu", lambda: [nn.Linear(WIDTH, 7), nn.BatchNorm1d(7), nn.GELU(), nn.Linear(7, 5)]),
    "norm last": (
        "silu",
        lambda: [nn.Linear(WIDTH, 7), nn.SiLU(), nn.BatchNorm1d(7), nn.Dropout(), nn.Linear(7, 5)],
    ),
    "eleven": (
        "tanh",
        lambda: [*(m for _ in range(5) for m in (nn.Linear(WIDTH, WIDTH), nn.Tanh())), nn.Linear(WIDTH, 1)],
    ),
}


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.parametrize(("activation", "layers"), HEADS.values(), ids=HEADS)
def test_a_sequential_head(tmp_path, assert_gives, activation, layers, is_inside):
    model, head = vit(num_classes=0), shake(nn.Sequential(*layers()))
    if is_inside:
        model.head = head
    else:
        model = nn.Sequential(model, head)
    save_file(model.state_dict(), path := tmp_path / "weights.safetensors")  # it sorts the names
    assert_gives(load_checkpoint(path, unrecorded=Unrecorded(3, None, activation)), model)
    with pytest.raises(
        VitlabError, match="give backbone.head_activation" if activation else "would be ignored"
    ):
        load_checkpoint(path, unrecorded=Unrecorded(3, None, None if activation else "relu"))


def test_a_head_of_separate_attributes_in_another_entry(load, assert_gives):
    body, norm, hidden, last = (
        vit(num_classes=0),
        shake(nn.LayerNorm(WIDTH)),
        nn.Linear(WIDTH, 7),
        nn.Linear(7, 2),
    )
    content = {"body": body.state_dict(), "top": under("a.", last) | under("b.", hidden) | under("c.", norm)}
    loaded = load(content | {"class_to_idx": {"dog": 1, "cat": 0}}, head_activation="relu")
    assert_gives(loaded, nn.Sequential(body, norm, hidden, nn.ReLU(), last))
    assert loaded.spec.classes == ("cat", "dog")


@pytest.mark.parametrize("hidden", [7, WIDTH])
@pytest.mark.parametrize("order", ["fc1 bn act fc2", "fc1 act bn fc2"])
def test_the_place_of_a_norm_among_attributes_is_asked_for(load, assert_gives, hidden, order):
    parts = {"body": vit(num_classes=0), "fc1": nn.Linear(WIDTH, hidden), "fc2": nn.Linear(hidden, 5)}
    parts |= {"bn": nn.BatchNorm1d(hidden), "act": nn.ReLU()}
    model = shake(nn.Sequential(OrderedDict((name, parts[name]) for name in ["body", *order.split()])))
    for head in (None, ["fc1", "bn", "fc2"]):
        with pytest.raises(VitlabError, match=r"records the order.*backbone.head=\[fc1,bn,act,fc2\]"):
            load(model.state_dict(), head=head, head_activation="relu")
    assert_gives(load(model.state_dict(), head=order.split(), head_activation="relu"), model)


def test_a_hidden_layer_that_is_stored_after_its_reader_is_offered(load):
    state = under("classifier.", nn.Linear(WIDTH, 5)) | under("hidden.", nn.Linear(WIDTH, WIDTH))
    with pytest.raises(VitlabError, match=r"choices: backbone.head=\[hidden,classifier\], "):
        load(state | under("trunk.", vit(num_classes=0)))


@pytest.mark.parametrize(
    ("recorded", "names"),
    [([1, 2, 3], ("1", "2", "3")), (list(np.array(["c", "a", "b"])), ("c", "a", "b")), ([0, 1, 2], None)],
)
def test_recorded_classes_that_are_no_plain_strings(load, recorded, names):
    assert load({"model": vit(num_classes=3).state_dict(), "classes": recorded}).spec.classes == names


def test_a_whole_file_with_a_refused_object_is_not_called_damaged(load):
    with pytest.raises(VitlabError, match="safe loader refuses"):
        load({"model": STATE, "day": np.datetime64("2024-01-01")})


def test_heads_that_are_ambiguous_or_unreadable(load, assert_gives):
    body, age = vit(num_classes=0), nn.Linear(WIDTH, 3)
    state = under("body.", body) | under("age.", age) | under("mood.", nn.Linear(WIDTH, 4))
    with pytest.raises(VitlabError, match=r"backbone.head=\[age\], backbone.head=\[mood\]"):
        load(state)
    assert_gives(loaded := load(state, head=["age"]), nn.Sequential(body, age))
    assert "unused: mood.weight" in notes(loaded)
    assert_gives(load(state, head=[]), body)
    with pytest.raises(VitlabError, match=r"does not lead.*age \(24 to 3\)"):
        load(state, head=["age", "mood"])
    for head, message in [
        (nn.Sequential(nn.Linear(WIDTH, 7), nn.PReLU(), nn.Linear(7, 2)), "head.1.weight in its head"),
        (nn.Linear(2 * WIDTH, 2), r"head.weight has shape \[2, 48\]"),
    ]:
        with pytest.raises(VitlabError, match=message):
            load(body.state_dict() | under("head.", head))


def dinov2_as_its_authors_save_it(model):
    """Their class token has a position, and their registers have none."""
    state = dict(model.state_dict())
    position = torch.full((1, 1, model.embed_dim), 0.3)
    state |= {
        "cls_token": state["cls_token"] - position,
        "pos_embed": torch.cat([position, state["pos_embed"]], 1),
    }
    return {"register_tokens": state.pop("reg_token"), "mask_token": torch.zeros(1, model.embed_dim)} | state


@pytest.mark.parametrize("blocks", [1, 4])
@pytest.mark.parametrize("is_named", [False, True])
def test_dinov2s_linear_classifier(load, assert_gives, blocks, is_named):
    body = vit(num_classes=0, depth=5, init_values=0.5, reg_tokens=4, no_embed_class=True)
    head = nn.Linear((blocks + 1) * WIDTH, 3)

    def classify(images):
        tokens, outputs = body._pos_embed(body.patch_embed(images)), []
        for block in body.blocks:
            outputs.append(body.norm(tokens := block(tokens)))
        return head(torch.cat([*(out[:, 0] for out in outputs[-blocks:]), outputs[-1][:, 5:].mean(1)], 1))

    state = {f"backbone.{key}": tensor for key, tensor in dinov2_as_its_authors_save_it(body).items()}
    record = (
        {"arch": "vit_small_patch14_reg4_dinov2", "model_kwargs": SMALL | {"depth": 5}} if is_named else {}
    )
    assert_gives(load({"model": state | under("linear_head.", head), **record}), classify)


def test_a_head_alone_goes_onto_its_pretrained_backbone(load, assert_gives, tmp_path):
    model = shake(hf.Dinov2ForImageClassification(hf.Dinov2Config(**HF)))
    model.dinov2.save_pretrained(tmp_path / "body")
    loaded = load(model.classifier.state_dict(), num_heads=None, backbone=str(tmp_path / "body"))
    assert_gives(loaded, lambda images: model(images).logits)
    with pytest.raises(VitlabError, match=r"only a linear head.*backbone\.name"):
        load(model.classifier.state_dict())


@pytest.fixture
def settled(load):
    """Return the head's layers, for a model whose own predictions, after `spoil`, are the labels."""

    @torch.no_grad()
    def settled(activation, spoil=lambda labels: labels):
        torch.manual_seed(0)
        model, images = vit(num_classes=0), torch.randn(400, 3, 32, 32)
        model.head = nn.Sequential(nn.Linear(WIDTH, 32), activation, nn.Linear(32, 4))
        model.head[0].weight *= 10
        model.head[2].bias -= model(images).mean(0)  # so that every class occurs
        settle = partial(settled_by_labels, batches=[images], labels=spoil(model(images).argmax(1)))
        return load(model.state_dict(), settle_activation=settle).spec.head_layers

    return settled


@pytest.mark.parametrize(("name", "activation"), [("tanh", nn.Tanh()), ("none", nn.Dropout(0))])
def test_labels_settle_the_activation(settled, name, activation):
    assert settled(activation) == (32, name)


def test_labels_that_leave_the_activation_open(settled):
    with pytest.raises(VitlabError, match=r"better than chance.*head_activation"):
        settled(nn.Tanh(), lambda labels: labels[torch.randperm(400)])
    with pytest.raises(VitlabError, match=r"relu, .*about equally.*head_activation"):
        settled(nn.ReLU(), lambda labels: torch.cat([labels[:200], torch.randint(4, (200,))]))


@pytest.mark.slow
@pytest.mark.parametrize("write", [timm_folder, transformers_folder])
def test_what_is_read_is_exported_or_refused_by_its_part(load, tmp_path, write):
    for network, options in [
        (hf.DeiTForImageClassificationWithTeacher, {}),
        (hf.BeitForImageClassification, {"use_relative_position_bias": True, "layer_scale_init_value": 0.0}),
    ]:
        model = shake(network(network.config_class(**HF, intermediate_size=40, **options)))
        folder = write(loaded := load(model.state_dict()), 0)
        assert write_folder(tmp_path / "out", folder, "", loaded, 0).difference < 1e-4
    state = vit(num_classes=0).state_dict() | under("head.", nn.Sequential(*HEADS["relu"][1]()))
    with pytest.raises(InexpressibleError, match="a head of several layers"):
        write(load(state, head_activation="relu"), 0)
