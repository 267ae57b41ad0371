"""Ordinary sequences of commands, whose figures must be about images that the model has not seen."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from tests.data.pictures import write_picture, write_tree
from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import STUDENT, assert_identical, weights
from vitlab import load
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.training.evaluation import ExactAccuracy

PHOTOS = ("dataset=folder", "dataset.root=photos", "logger=none")
TRAIN = ("+experiment=retrain_micro", f"arch={STUDENT}", "recipe.epochs=1", *PHOTOS, "hydra.run.dir=model")
EVALUATE = ("+experiment=evaluate", "checkpoint=model", *PHOTOS)


def metrics(tmp_path, name, *command):
    run_here(*command, f"hydra.run.dir={name}", cwd=tmp_path).succeeded()
    return read_result(tmp_path / name)["metrics"]


def forget_training_images(path):
    """Make the file one of format 1."""
    content = torch.load(path, weights_only=True)
    del content["spec"]["trained_on"], content["spec"]["bit_depth"]
    torch.save(content | {"version": 1}, path)


def test_a_model_remembers_its_images_through_export_and_transfer(tmp_path):
    write_tree(tmp_path / "photos", {"a": 10, "b": 10})
    assert "Found 20 training images in 2 classes: a 10, b 10" in run_here(*TRAIN, cwd=tmp_path).succeeded()
    metrics(
        tmp_path, "exported", "+experiment=export", "checkpoint=model", "export.onnx=false", "logger=none"
    )
    shutil.rmtree(tmp_path / "model")
    write_picture(tmp_path / "photos/a/00.png")
    found = metrics(tmp_path, "scored", *EVALUATE, "checkpoint=exported", "seed=1")
    assert (found["n"], found["left_out"]) == (3, 18)
    transfer = ("+experiment=transfer", "recipe=transfer_cpu", "recipe.epochs=1", "checkpoint=exported")
    assert metrics(tmp_path, "tuned", *transfer, *PHOTOS, "seed=2")["n"] == 2
    assert len(load(tmp_path / "tuned").spec.trained_on) == 19 * 8


def test_a_model_of_format_1_learns_its_images_from_its_run_folder(tmp_path):
    write_tree(tmp_path / "photos", {"a": 10, "b": 10})
    run_here(*TRAIN, cwd=tmp_path).succeeded()
    forget_training_images(tmp_path / "model/model.ckpt")
    assert metrics(tmp_path, "scored", *EVALUATE, "seed=1")["n"] == 2
    write_picture(tmp_path / "photos/a/00.png")
    run_here(*EVALUATE, cwd=tmp_path).refused("has changed since")


def test_a_test_folder_that_copies_the_training_folder_gives_no_test_figure(tmp_path):
    write_tree(tmp_path / "photos", {"train/a": 4, "train/b": 4})
    shutil.copytree(tmp_path / "photos/train", tmp_path / "photos/test")
    run_here(*TRAIN, cwd=tmp_path).succeeded()
    result = read_result(tmp_path / "model")
    assert (result["details"]["split"], result["metrics"]["left_out"]) == ("val", 8)
    assert "There is no test figure: all 8 test images are left out" in " ".join(result["conclusions"])


@pytest.mark.parametrize("change", ["a class is deleted", "a picture is edited"])
def test_a_finished_evaluation_of_changed_images_is_refused(tmp_path, change):
    write_tree(tmp_path / "photos", {"train/a": 2, "train/b": 2, "test/a": 1, "test/b": 0})
    Image.new("RGB", (8, 8), "red").save(tmp_path / "photos/test/b/0.bmp")
    run_here(*TRAIN, cwd=tmp_path).succeeded()
    metrics(tmp_path, "scored", *EVALUATE)
    assert "already finished" in run_here(*EVALUATE, "hydra.run.dir=scored", cwd=tmp_path).succeeded()
    if change == "a class is deleted":
        shutil.rmtree(tmp_path / "photos/test/a")
    else:
        Image.new("RGB", (8, 8), "blue").save(tmp_path / "photos/test/b/0.bmp")
    run_here(*EVALUATE, "hydra.run.dir=scored", cwd=tmp_path).refused("images")


def test_a_wrong_order_of_unnamed_classes_is_refused_until_it_is_stated(tmp_path):
    random = np.random.default_rng(0)
    for split, (name, tone), number in product(["train", "test"], [("a", 0), ("b", 180)], range(12)):
        path = tmp_path / f"photos/{split}/{name}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(tone, tone + 70, (16, 16, 3), np.uint8)).save(path)
    quickly = ("recipe.epochs=6", "recipe.batch_size=4", "recipe.lr=1e-2", "dataset.classes=[b,a]")
    assert metrics(tmp_path, "model", *TRAIN, *quickly)["top1"] == 100
    model = load_checkpoint(tmp_path / "model")
    save_checkpoint(tmp_path / "model/model.ckpt", replace(model, spec=replace(model.spec, classes=None)))
    run_here(*EVALUATE, cwd=tmp_path).refused("not in the order assumed", "dataset.classes=[b,a]")
    assert metrics(tmp_path, "scored", *EVALUATE, "dataset.classes=[b,a]")["top1"] == 100
    assert [row["n"] for row in read_rows(tmp_path / "scored/confusion.csv")] == ["12", "12"]


@pytest.mark.parametrize(
    ("typed", "size"), [([], 64), (["recipe.img_size=24"], 24), (["backbone.img_size=8"], 8)]
)
def test_an_architecture_is_trained_at_its_own_size(tmp_path, typed, size):
    write_tree(tmp_path / "photos", {"a": 2, "b": 2})
    run_here(*TRAIN, f"arch={STUDENT.replace('i16', 'i64')}", *typed, cwd=tmp_path).succeeded()
    assert load(tmp_path / "model").spec.preprocessing.img_size == size


def test_the_best_epoch_is_kept_and_evaluated_also_after_a_stop(tmp_path, monkeypatch):
    write_tree(tmp_path / "photos", {"train/a": 4, "train/b": 4, "test/a": 2})
    real, scores, after_second = ExactAccuracy.result, iter([10, 60, 30, None, 50]), {}

    def scripted(self):
        if (top1 := next(scores, 0)) == 30:
            after_second.update(weights(tmp_path / "model/model.ckpt"))
        if top1 is None:
            raise KeyboardInterrupt
        return replace(real(self), top1=top1) if top1 else real(self)

    monkeypatch.setattr(ExactAccuracy, "result", scripted)
    assert run_here(*TRAIN, "recipe.epochs=4", cwd=tmp_path).status == 130
    found = metrics(tmp_path, "model", *TRAIN, "recipe.epochs=4")
    assert (found["epoch"], found["val_top1"]) == (2, 60)
    assert_identical(weights(tmp_path / "model/model.ckpt"), after_second)
    last = weights(tmp_path / "model/resume.ckpt")["network.head.weight"]
    assert not torch.equal(last, after_second["head.weight"])


def test_pretrained_weights_move_at_their_share_of_the_heads_rate(tmp_path):
    write_tree(tmp_path / "photos", {"a": 3, "b": 3})
    run_here(*TRAIN, cwd=tmp_path).succeeded()
    (tmp_path / "photos/b").rename(tmp_path / "photos/c")
    one_step = ("recipe=transfer_cpu", "recipe.epochs=1", "recipe.warmup_epochs=0", "recipe.img_size=16")
    metrics(tmp_path, "tuned", "+experiment=transfer", "checkpoint=model", *one_step, *PHOTOS)
    before, after = (weights(tmp_path / name / "model.ckpt") for name in ("model", "tuned"))
    # Adam's first step moves a weight by its rate, and a new head's bias starts at zero.
    moved = (after["cls_token"] - before["cls_token"]).abs().max(), after["head.bias"].abs().max()
    assert moved == pytest.approx((1e-4, 2e-3), rel=0.02)
