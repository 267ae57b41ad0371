"""vitlab's own files, and the foreign ones that `load_checkpoint` recognises."""

import argparse
import json
import re
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tests.models.classifiers import GEOMETRY, MODELS, PIT, SUBNET, SUPERNET, logits, pictures, trained
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.models.exporting import write_safetensors
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch
from vitlab.training.resuming import ResumeFiles


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.pth"


def assert_same(loaded, original):
    assert torch.equal(logits(loaded), logits(original))
    assert not loaded.network.training


def assert_refused(path, message, **options):
    with pytest.raises(VitlabError, match=message) as refusal:
        load_checkpoint(path, **options)
    assert str(refusal.value).startswith(f"{path}: ")


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_own_files_load_alone(model, tmp_path):
    original = trained(model)
    save_checkpoint(tmp_path / "run/model.ckpt", original)
    write_safetensors(tmp_path / "export", original)
    (tmp_path / "copy.safetensors").write_bytes((tmp_path / "export/model.safetensors").read_bytes())
    for name in ("run", "run/model.ckpt", "export", "export/model.safetensors", "copy.safetensors"):
        assert_same(loaded := load_checkpoint(tmp_path / name), original)
        assert loaded.spec == original.spec


def test_the_documented_layout(tmp_path):
    save_checkpoint(tmp_path / "model.ckpt", original := trained(SUBNET))
    write_safetensors(tmp_path, original)
    content = torch.load(tmp_path / "model.ckpt", weights_only=True)
    torch.testing.assert_close(content.pop("state_dict"), load_file(tmp_path / "model.safetensors"))
    assert content == json.loads((tmp_path / "config.json").read_text())
    assert content == {
        "format": "vitlab-model",
        "version": 2,
        "spec": {
            "arch": "autoformer:d24:h1-2:r2-1.5:i32:p8:c7",
            "timm_name": None,
            "timm_kwargs": {},
            "origin": None,
            "num_classes": 7,
            "classes": list("abcdefg"),
            "head_layers": [],
            "preprocessing": {
                "img_size": 32,
                "mean": [0.485, 0.456, 0.406],
                "std": [0.229, 0.224, 0.225],
                "crop_pct": 1.0,
                "interpolation": "bicubic",
                "crop_mode": "center",
            },
            "trained": True,
            "is_supernet": False,
            "licence": None,
            "temperature": 1.0,
            "feedback": None,
            "bit_depth": None,
            "trained_on": "",
        },
    }


@pytest.mark.parametrize("order", ["auto", "plain"])
def test_own_files_keep_their_qkv_order(path, order):
    save_checkpoint(path, original := trained(SUBNET))
    assert_same(load_checkpoint(path, qkv_order=order), original)


def test_a_bare_state_dict_of_our_class_is_not_taken_for_az_nas(path):
    original = trained(SUBNET)
    torch.save(nn.ModuleDict({"module": original.network}).state_dict(), path)
    assert_same(load_checkpoint(path), original)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.update(version=3), "version 3.*upgrade"),
        (lambda content: content["spec"].pop("classes"), "lacks classes"),
        (lambda content: content["spec"].update(preprocessing=3), "damaged"),
        (lambda content: content["spec"].update(timm_name="hf-hub:a/b"), "unknown model"),
        (lambda content: content["state_dict"].pop("norm.bias"), "lacks norm.bias"),
    ],
)
def test_a_damaged_or_newer_file(path, damage, message):
    save_checkpoint(path, trained("test_vit"))
    damage(content := torch.load(path))
    torch.save(content, path)
    assert_refused(path, message)


def test_a_checkpoint_of_another_network_than_is_named(path):
    save_checkpoint(path, trained(PIT))
    assert_refused(path, "not test_vit", backbone="test_vit")


def test_an_official_supernet_and_its_subnet(path):
    official = trained(AutoFormerArch(128, (2, 2), (3, 3), GEOMETRY))
    torch.save(
        {"model": dict(official.network.state_dict()), "args": argparse.Namespace(change_qkv=True)}, path
    )
    whole = load_checkpoint(path)
    assert whole.spec.is_supernet and whole.spec.trained and "entry 'model'" in whole.notes[0]
    torch.testing.assert_close(
        logits(load_checkpoint(path, arch=SUBNET)), official.network(pictures(), SUBNET)
    )


def test_a_checkpoint_at_another_size(path):
    save_checkpoint(path, trained(SUPERNET, is_supernet=True))
    loaded = load_checkpoint(path, arch=SUBNET, img_size=48)
    assert (loaded.spec.arch.geometry.img_size, logits(loaded).shape) == (48, (3, 7))


@pytest.mark.parametrize("authors_names", [False, True])
def test_pit_is_recognised_by_its_keys(path, authors_names):
    state = (original := trained(PIT)).network.state_dict()
    if authors_names:
        state = {
            re.sub(r"transformers\.(\d)\.pool", lambda m: f"pools.{int(m[1]) - 1}", k): v
            for k, v in state.items()
        }
    torch.save(state, path)
    assert_refused(path, "number of heads.*arch=pit:b16:l1-2-1:h2-4-8")
    assert_same(loaded := load_checkpoint(path, arch=PIT), original)
    assert loaded.spec.arch == PIT


def test_pit_heads_that_the_shapes_leave_open(path):
    arch = PitArch(32, (1, 1, 1), (2, 2, 4), 2, GEOMETRY)
    torch.save((original := trained(arch)).network.state_dict(), path)
    assert_refused(path, "pit:b16:l1-1-1:h4-4-8.*pit:b32:l1-1-1:h2-2-4")
    assert_refused(path, "widths", arch=PIT)
    assert_same(load_checkpoint(path, arch=arch), original)


@pytest.mark.parametrize("entry", ["state_dict_ema", "model_state", "model_state_dict"])
@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_a_foreign_state_dict_brings_its_own_head(path, name, entry):
    state = (original := trained(name)).network.state_dict()
    torch.save({entry: {f"module._orig_mod.{key}": tensor for key, tensor in state.items()}}, path)
    assert_same(loaded := load_checkpoint(path, backbone=name, img_size=32), original)
    assert (loaded.spec.num_classes, loaded.spec.trained) == (7, True)
    assert entry in loaded.notes[0]


def test_a_foreign_state_dict_must_be_named_and_whole(path):
    state = dict(trained("test_vit").network.state_dict())
    torch.save(state, path)
    assert_refused(path, "backbone.name")
    assert_refused(path, "lacks conv1", backbone="test_resnet")
    resized = load_checkpoint(path, backbone="test_vit", img_size=160)
    assert "Resized the position embedding to 160" in resized.notes[1]
    torch.save({key: tensor for key, tensor in state.items() if not key.startswith("head.")}, path)
    assert load_checkpoint(path, backbone="test_vit").spec.num_classes == 0
    torch.save({key: tensor for key, tensor in state.items() if key != "blocks.1.norm1.bias"}, path)
    assert_refused(path, "lacks blocks.1.norm1.bias", backbone="test_vit")


def test_a_training_state_points_to_the_model(path):
    ResumeFiles().save_checkpoint({"state_dict": {"network.cls_token": torch.zeros(1)}}, path)
    assert_refused(path, "model.ckpt beside it")


def test_a_folder_without_a_model_and_no_file(path):
    assert_refused(path.parent, "holds no model")
    assert_refused(path, "cannot be read")


def test_a_compiled_network_is_saved_under_its_own_names(path):
    original = trained(SUBNET)
    save_checkpoint(path, replace(original, network=nn.ModuleDict({"_orig_mod": original.network})))
    assert torch.load(path)["state_dict"].keys() == original.network.state_dict().keys()
