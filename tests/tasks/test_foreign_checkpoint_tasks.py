"""Another script's checkpoint, through the tasks that take a model."""

import numpy as np
import pytest
import torch
from PIL import Image
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from tests.e2e.commands import read_result, run_here
from vitlab.models.checkpoints import load_checkpoint

KEYS = (
    "checkpoint=own.pth",
    "backbone.num_heads=2",
    "backbone.mean=0",
    "backbone.std=1",
    "backbone.crop_pct=1",
)


@pytest.fixture
def run(tmp_path):
    """The model has a head with a tanh, and the images' folders are its own predictions."""
    torch.manual_seed(0)
    pixels = (
        np.random.default_rng(0).integers(0, 256, (260, 2, 2, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    )
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    model = VisionTransformer(16, 8, embed_dim=16, depth=1, num_heads=2, global_pool="avg").eval()
    model.head = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 3))
    with torch.no_grad():
        model.head[0].weight *= 10
        model.head[2].bias -= model(images).mean(0)
        labels = model(images).argmax(1).tolist()
    for index, (picture, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder := tmp_path / "data" / ("test" if index < 30 else "train") / "abc"[label]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(picture).save(folder / f"{index}.png")
    torch.save({"state_dict": nn.ModuleDict({"net": model}).state_dict()}, tmp_path / "own.pth")
    return lambda *options: run_here(
        *options, *KEYS, "logger=none", "trainer.workers=0", "hydra.run.dir=run", cwd=tmp_path
    )


def test_training_images_settle_the_activation(run, tmp_path):
    run("+experiment=evaluate", "dataset=folder", "dataset.root=data").succeeded()
    assert read_result(tmp_path / "run")["metrics"]["top1"] == 100


@pytest.mark.parametrize(
    "options",
    [
        ("+experiment=evaluate", "dataset=folder", "dataset.root=data/test"),
        ("+experiment=export",),
    ],
)
def test_images_that_are_judged_never_settle_it(run, options):
    run(*options).refused("backbone.head_activation")


@pytest.mark.parametrize(
    "options",
    [
        (
            "+experiment=export",
            "export.onnx=false",
            "backbone.head_activation=tanh",
            "backbone.head=net.head",
        ),
        (
            "+experiment=transfer",
            "recipe=transfer_cpu",
            "recipe.epochs=1",
            "recipe.img_size=16",
            "dataset=folder",
            "dataset.root=data",
        ),
    ],
)
def test_the_head_stays_with_the_model(run, tmp_path, options):
    run(*options).succeeded()
    assert load_checkpoint(tmp_path / "run").spec.head_layers == (32, "tanh")
