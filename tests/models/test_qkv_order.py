"""The order of an AutoFormer's qkv rows comes from evidence, or is asked for."""

from argparse import Namespace

import pytest
import torch
import torch.nn.functional as F

from tests.models.test_checkpoints import in_plain_order
from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.models.autoformer.qkv_order import alignment, order_from_values
from vitlab.models.checkpoints import load_checkpoint
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch

GEOMETRY = Geometry(16, 4, 4)
UNIFORM = AutoFormerArch(64, (1, 1), (2, 2), GEOMETRY)  # shaped like a supernet
MIXED = AutoFormerArch(48, (1, 2), (2, 1), GEOMETRY)


def loaded_state(tmp_path, content):
    torch.save(content, tmp_path / "weights.pth")
    return dict(load_checkpoint(tmp_path / "weights.pth").network.state_dict())


@pytest.mark.parametrize("arch", [UNIFORM, MIXED], ids=["uniform", "mixed"])
def test_training_shows_the_order_whatever_the_shape(tmp_path, arch):
    network, generator = AutoFormer(arch), torch.Generator().manual_seed(0)
    images, labels = torch.randn(32, 3, 16, 16, generator=generator), torch.arange(32) % 4
    optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for _ in range(40):
        optimiser.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimiser.step()
    state = dict(network.state_dict())
    for written in (state, in_plain_order(state)):
        torch.testing.assert_close(loaded_state(tmp_path, written), state, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(20))
def test_untrained_weights_show_no_order(seed):
    assert order_from_values(AutoFormer(MIXED, seed=seed).state_dict(), 2) is None


def test_the_alignment_of_hand_made_rows():
    # Plain order pairs rows 0-2 and 1-3 (cosines 1 and 1), and V with the projection (cosines 1 and -1).
    x, y = [1.0, 0.0], [0.0, 1.0]
    tensors = {
        "blocks.0.attn.qkv.weight": torch.tensor([x, y, x, y, x, y]),
        "blocks.0.attn.proj.weight": torch.tensor([[1.0, 0.0], [0.0, -1.0]]),
    }
    assert alignment(tensors, 1, "plain") == pytest.approx(2**2 / 2 + 0)


@pytest.mark.parametrize(
    ("arch", "mode", "is_plain"),
    [(UNIFORM, "super", False), (MIXED, "retrain", True)],
    ids=["official", "az"],
)
def test_the_scripts_arguments_show_the_order(tmp_path, arch, mode, is_plain):
    state = dict(AutoFormer(arch).state_dict())
    content = {"model": in_plain_order(state) if is_plain else state}
    content["args"] = Namespace(change_qkv=True, gp=True, mode=mode)
    torch.testing.assert_close(loaded_state(tmp_path, content), state, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("arch", "extras"),
    [(UNIFORM, {}), (MIXED, {}), (UNIFORM, {"args": Namespace(change_qkv=True, mode="retrain")})],
)
def test_without_evidence_the_order_is_asked_for(tmp_path, arch, extras):
    with pytest.raises(VitlabError, match=r"supernet.qkv_order=interleaved.*supernet.qkv_order=plain"):
        loaded_state(tmp_path, {"model": dict(AutoFormer(arch).state_dict()), **extras})


@pytest.mark.parametrize("flag", ["gp", "change_qkv"])
def test_another_variant_of_the_official_network_is_refused(tmp_path, flag):
    with pytest.raises(VitlabError, match=f"without --{flag}"):
        loaded_state(tmp_path, {"model": AutoFormer(UNIFORM).state_dict(), "args": {flag: False}})
