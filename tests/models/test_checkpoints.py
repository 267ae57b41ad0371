import argparse

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.proxies.miniatures import AUTOFORMERS, PITS, autoformer, images, trained
from vitlab import build
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import load_checkpoint
from vitlab.models.weight_files import read_weights

OFFICIAL = autoformer(64, (1, 1), (2, 2))  # like the official supernets: uniform, with 64 channels a head


def aligned(arch):
    """A network whose Q and K rows point alike, and whose V rows oppose the projection, as after training."""
    network = trained(arch)
    for block in network.blocks:
        qkv = block.attn.qkv.weight.detach()
        qkv[1::3] += qkv[0::3]
        qkv[2::3] -= block.attn.proj.weight.detach().T
    return network


@pytest.fixture
def state():
    return dict(aligned(OFFICIAL).state_dict())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.pth"


def in_plain_order(state):
    return {
        key: torch.cat([tensor[0::3], tensor[1::3], tensor[2::3]]) if key.endswith("qkv.weight") else tensor
        for key, tensor in state.items()
    }


def assert_loads(path, state, words, **options):
    network = (classifier := load_checkpoint(path, **options)).network
    torch.testing.assert_close(dict(network.state_dict()), state, rtol=0, atol=0)
    assert not network.training
    assert words in classifier.notes[0]
    return network


def assert_refused(path, message):
    with pytest.raises(VitlabError, match=message) as refusal:
        load_checkpoint(path)
    assert str(refusal.value).startswith(f"{path}: ")


def test_the_official_layout(path, state):
    extras = {"optimizer": {"state": {}}, "lr_scheduler": {"t": 5}, "scaler": {}, "epoch": 499}
    torch.save({"model": state, "args": argparse.Namespace(lr=1e-3, cfg="tiny.yaml"), **extras}, path)
    assert assert_loads(str(path), state, "entry 'model'").arch == OFFICIAL
    assert argparse.Namespace not in torch.serialization.get_safe_globals()


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
@pytest.mark.parametrize("entry", [None, "model", "state_dict"])
def test_wrappers_and_entries(path, state, prefix, entry):
    wrapped = {prefix + key: tensor for key, tensor in state.items()}
    torch.save({entry: wrapped} if entry else wrapped, path)
    assert_loads(path, state, entry or "the whole file")


@pytest.mark.parametrize("name", ["weights.safetensors", "misnamed.pth"])
def test_safetensors_are_known_by_their_content(tmp_path, state, name):
    save_file(state, tmp_path / name)
    assert_loads(tmp_path / name, state, "interleaved")


def test_the_format_before_zip_files(path, state):
    torch.save({"model": state}, path, _use_new_zipfile_serialization=False)
    assert_loads(path, state, "interleaved")


def test_half_precision_is_widened(path, state):
    torch.save({key: tensor.half() for key, tensor in state.items()}, path)
    assert_loads(path, {key: tensor.half().float() for key, tensor in state.items()}, "interleaved")


@pytest.mark.parametrize("arch", AUTOFORMERS[:2], ids=lambda arch: arch.text)
def test_a_subnet_retrained_by_az_nas(path, arch):
    original = aligned(arch)
    torch.save({"model": in_plain_order(original.state_dict())}, path)
    network = assert_loads(path, dict(original.state_dict()), "plain")
    assert network.arch == arch
    assert torch.equal(network(images()), original(images()))


def test_the_qkv_order_can_be_stated(path, state):
    torch.save(in_plain_order(state), path)
    assert_loads(path, state, "plain", qkv_order="plain")
    subnet = dict(trained(AUTOFORMERS[0]).state_dict())
    torch.save(subnet, path)
    assert_loads(path, subnet, "interleaved", qkv_order="interleaved")
    with pytest.raises(VitlabError, match="auto, interleaved, plain"):
        load_checkpoint(path, qkv_order="qkv")


def test_any_missing_tensor_is_named(path, state):
    for missing in (key for key in state if not key.startswith("blocks.0.")):
        torch.save({key: tensor for key, tensor in state.items() if key != missing}, path)
        assert_refused(path, f"lacks {missing}$")


@pytest.mark.parametrize(
    ("key", "shape", "message"),
    [
        ("dist_token", [1, 1, 64], "has dist_token"),
        ("blocks.1.fc2.bias", [63], r"blocks.1.fc2.bias has shape \[63\], not \[64\]"),
        ("pos_embed", [1, 27, 64], "pos_embed has shape"),
        ("pos_embed", [64], "other shapes"),
        ("head.weight", [], "other shapes"),
    ],
)
def test_a_foreign_tensor_is_refused(path, state, key, shape, message):
    torch.save(state | {key: torch.zeros(shape)}, path)
    assert_refused(path, message)


def test_another_network_is_refused(path):
    torch.save(build(PITS[0]).state_dict(), path)
    assert_refused(path, "is a PiT")


@pytest.mark.parametrize("content", [{}, [1, 2], {"epoch": 3}, {"model": "tiny"}, torch.zeros(2)])
def test_a_file_without_a_state_dict(path, content):
    torch.save(content, path)
    assert_refused(path, "holds no state dict")


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("length", [0, 5, 1000, -100])
def test_a_truncated_file(path, state, save, length):
    save(state, path)
    path.write_bytes(path.read_bytes()[:length])
    assert_refused(path, "cut short")


def test_a_web_page_a_folder_and_no_file(path):
    assert_refused(path, "cannot be read")
    assert_refused(path.parent, "holds no model")
    path.write_text("<!DOCTYPE html><title>Quota exceeded</title>")
    assert_refused(path, "no PyTorch or safetensors file")


class Settings:
    """A user's own class, which notes when it is unpickled."""

    restored = False

    def __init__(self):
        self.lr = 1e-3

    def __setstate__(self, state):
        Settings.restored = True


def test_a_pickled_object_is_refused_and_never_built(path, state):
    torch.save({"model": state, "args": Settings()}, path)
    assert_refused(path, "Settings.*save the state dict alone")
    assert not Settings.restored


def test_a_numpy_scalar_beside_the_weights(path, state):
    torch.save({"model": state, "best_acc": np.float64(75.3), "epoch": np.int64(3)}, path)
    assert read_weights(path).tensors.keys() == state.keys()
