"""The `backbone` keys, from the command line."""

import json

import pytest
import torch

from tests.e2e.commands import run_here
from tests.models.classifiers import PIT, SUBNET, SUPERNET, trained
from vitlab.models.checkpoints import save_checkpoint

EXPORT = ("+experiment=export", "export.onnx=false")
OVERRIDES = ("backbone.mean=[0.1,0.2,0.3]", "backbone.std=0.25", "backbone.crop_pct=0.75")


@pytest.fixture
def run(tmp_path):
    save_checkpoint(tmp_path / "supernet.ckpt", trained(SUPERNET, is_supernet=True))
    save_checkpoint(tmp_path / "pit.ckpt", trained(PIT))
    torch.save(trained(SUBNET).network.state_dict(), tmp_path / "bare.pth")
    return lambda *options: run_here(*options, "logger=none", "hydra.run.dir=run", cwd=tmp_path)


@pytest.mark.parametrize(
    "model", ["checkpoint=supernet.ckpt", "checkpoint=bare.pth", "backbone=test_vit", f"arch={SUBNET.text}"]
)
def test_overrides_are_saved_with_any_model(run, tmp_path, model):
    run(*EXPORT, model, *OVERRIDES).succeeded()
    steps = json.loads((tmp_path / "run/config.json").read_text())["spec"]["preprocessing"]
    assert (steps["mean"], steps["std"], steps["crop_pct"]) == ([0.1, 0.2, 0.3], [0.25] * 3, 0.75)


def test_inspection_needs_no_normalisation(run):
    run("+experiment=inspect", "checkpoint=bare.pth").succeeded()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((*EXPORT, "checkpoint=bare.pth"), "backbone.mean and backbone.std"),
        (("+experiment=evaluate", "dataset=shapes", "checkpoint=bare.pth"), "backbone.mean and backbone.std"),
        ((*EXPORT, "backbone=test_vit", "backbone.weights=ema"), "checkpoint=FILE"),
        ((*EXPORT, "backbone=test_vit", "backbone.mean=[124,116,104]"), "backbone.mean"),
        ((*EXPORT, "backbone=test_vit", "backbone.std=[1,1]"), "one number, or three"),
        ((*EXPORT, "checkpoint=pit.ckpt", "supernet.checkpoint=supernet.ckpt"), "only one"),
        ((f"arch={SUBNET.text}", "checkpoint=pit.ckpt", "supernet.checkpoint=supernet.ckpt"), "only one"),
        ((f"arch={SUBNET.text}", "checkpoint=pit.ckpt"), "is no supernet"),
    ],
)
def test_refusals(run, options, words):
    run(*options).refused(words)
