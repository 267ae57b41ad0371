import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.data.pictures import write_tree
from tests.e2e.commands import read_result, read_rows, run, run_folders, run_here
from tests.models.classifiers import CLASSES, SUBNET, SUPERNET, pictures, trained
from vitlab import load
from vitlab.models.checkpoints import save_checkpoint
from vitlab.spaces.architecture import Geometry

QUIET = ("logger=none", "trainer.accelerator=cpu", "hydra.run.dir=run")
EVALUATE, EXPORT = ("+experiment=evaluate", *QUIET), ("+experiment=export", *QUIET)


@pytest.fixture
def supernet(tmp_path):
    save_checkpoint(tmp_path / "supernet.ckpt", classifier := trained(SUPERNET, is_supernet=True))
    return classifier


@pytest.fixture
def graded(tmp_path, supernet):
    """Arguments for 11 pictures: 7 filed under the subnet's first choice, 2 its second, and 2 its last."""
    pixels = np.random.default_rng(0).integers(0, 256, (11, 1, 1, 3), np.uint8).repeat(32, 1).repeat(32, 2)
    steps = supernet.spec.preprocessing
    inputs = torch.tensor((pixels / 255 - steps.mean) / steps.std).float().permute(0, 3, 1, 2)
    choices = supernet.network(inputs, SUBNET).argsort(descending=True)
    for index, place in enumerate([0] * 7 + [1, 1, -1, -1]):
        (folder := tmp_path / "photos/test" / CLASSES[choices[index, place]]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels[index]).save(folder / f"{index}.png")
    return "checkpoint=supernet.ckpt", f"arch={SUBNET.text}", "dataset.root=photos", "evaluate.batch_size=4"


def assert_graded(folder):
    metrics, rows = read_result(folder)["metrics"], read_rows(folder / "per_class.csv")
    assert [metrics[name] for name in ("n", "top1", "top5")] == pytest.approx([11, 700 / 11, 900 / 11])
    assert sum(int(row["n"]) for row in rows) == 11
    assert sum(int(row["n"]) * float(row["top1"]) for row in rows) == pytest.approx(700)


def test_an_inherited_subnet_on_a_folder_with_only_test_images(tmp_path, graded):
    assert (
        "Top-1 63.64%, top-5 81.82% on 11 test images"
        in run_here(*EVALUATE, *graded, cwd=tmp_path).succeeded()
    )
    assert_graded(tmp_path / "run")
    assert read_result(tmp_path / "run")["provenance"]["inputs"].keys() == {
        "checkpoint",
        "images",
        "images (pixels)",
    }
    assert Image.open(tmp_path / "run/per_class.png").format == "PNG"


def test_two_processes_count_an_odd_number_of_images_once(tmp_path, graded):
    run(*EVALUATE, *graded, "trainer.devices=2", cwd=tmp_path).succeeded()
    assert run_folders(tmp_path) == [tmp_path / "run"]
    assert_graded(tmp_path / "run")


@pytest.mark.parametrize(
    ("tree", "options", "split", "count"),
    [
        ({"train/a": 1, "val/a": 2, "test/a": 3}, [], "test", 3),
        ({"train/a": 1, "val/a": 2, "test/a": 3}, ["evaluate.split=val"], "val", 2),
        ({"a": 10, "b": 10}, [], "all", 20),
        ({"a": 10, "b": 10}, ["evaluate.split=val"], "val", 2),
        ({"a": 1, "b": 2}, ["evaluate.split=train", "dataset.val_fraction=0"], "train", 3),
    ],
)
def test_which_split_is_evaluated(tmp_path, supernet, tree, options, split, count):
    root = write_tree(tmp_path / "photos", tree)
    said = run_here(*EVALUATE, "checkpoint=supernet.ckpt", f"dataset.root={root}", *options, cwd=tmp_path)
    name = {"val": "validation ", "train": "training ", "test": "test ", "all": ""}[split]
    assert f"on {count} {name}images of" in said.succeeded()
    assert read_result(tmp_path / "run")["details"]["split"] == split


def test_synthetic_images_and_untrained_weights_are_labelled(tmp_path):
    untrained = trained(replace(SUBNET, geometry=Geometry(8, 8, 6)), classes=None)
    save_checkpoint(tmp_path / "model.ckpt", replace(untrained, spec=replace(untrained.spec, trained=False)))
    run_here(
        *EVALUATE, "checkpoint=model.ckpt", "dataset=shapes", "evaluate.split=val", cwd=tmp_path
    ).succeeded()
    conclusion = read_result(tmp_path / "run")["conclusions"][0]
    assert "600 synthetic validation images" in conclusion and "untrained" in conclusion


def test_a_timm_model_on_wordnet_folders(tmp_path):
    write_tree(tmp_path / "photos", {"val/n01443537": 1, "val/n15075141": 2})
    model = ["backbone.name=test_resnet", "backbone.pretrained=false", "backbone.img_size=32"]
    assert "at 32 px" in run_here(*EVALUATE, *model, "dataset.root=photos", cwd=tmp_path).succeeded()
    assert [row["label"] for row in read_rows(tmp_path / "run/per_class.csv")] == ["1", "999"]


def test_an_exported_subnet_equals_the_sliced_supernet(tmp_path, supernet):
    run_here(*EXPORT, "checkpoint=supernet.ckpt", f"arch={SUBNET.text}", cwd=tmp_path).succeeded()
    folder, images = tmp_path / "run", pictures(count=5)
    expected = supernet.network(images, SUBNET)
    (found,) = onnxruntime.InferenceSession(folder / "model.onnx").run(["logits"], {"images": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(load(folder)(images), expected)
    metrics = read_result(folder)["metrics"]
    assert 0 < metrics["onnx_difference"] < 1e-4
    assert metrics["params"] == sum(
        tensor.numel() for tensor in load_file(folder / "model.safetensors").values()
    )


def test_an_architecture_alone_is_exported_as_untrained(tmp_path):
    said = run_here(
        *EXPORT, "arch=autoformer:d48:h1-1-1:r2-2-2", "supernet=micro", "export.onnx=false", cwd=tmp_path
    )
    assert "untrained" in said.succeeded()
    spec = json.loads((tmp_path / "run/config.json").read_text())["spec"]
    assert (spec["trained"], spec["preprocessing"]["img_size"]) == (False, 32)
    assert not (tmp_path / "run/model.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (EXPORT, ["checkpoint=FILE, arch=FILE, backbone.name"]),
        ((*EXPORT, f"arch={SUBNET.text}", "backbone.name=test_vit"), ["only one"]),
        ((*EXPORT, f"arch={SUBNET.text}", "supernet.checkpoint=supernet.ckpt"), ["checkpoint=FILE"]),
        ((*EXPORT, "checkpoint=absent.ckpt"), ["absent.ckpt", "cannot be read"]),
        ((*EXPORT, "checkpoint=diverged.ckpt"), ["diverged.ckpt", "head.bias holds NaN"]),
        ((*EVALUATE, f"arch={SUBNET.text}"), ["no weights"]),
        ((*EVALUATE, "checkpoint=supernet.ckpt", "dataset=gaussian"), ["no labels"]),
        ((*EVALUATE, "checkpoint=supernet.ckpt", "dataset=shapes"), ["does not know"]),
    ],
)
def test_bad_input_gives_one_line_and_no_run(tmp_path, supernet, arguments, words):
    supernet.network.head.bias.detach().fill_(torch.nan)
    save_checkpoint(tmp_path / "diverged.ckpt", supernet)
    run_here(*arguments, cwd=tmp_path).refused(*words)
    assert not (tmp_path / "run/run.json").exists()
