import pytest
import torch

from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import SMALL, STUDENT, assert_identical, on_pictures, weights
from vitlab.data.augmentation import Augmentation
from vitlab.models.checkpoints import load_checkpoint

RETRAIN = ("+experiment=retrain", f"arch={STUDENT}", *SMALL)
CNN = ("backbone.name=test_resnet", "backbone.pretrained=false")


def trained(tmp_path, name, *overrides):
    run_here(*overrides, f"hydra.run.dir={name}", cwd=tmp_path).succeeded()
    return tmp_path / name


def test_retrain_micro_needs_nothing_and_evaluate_agrees_with_it(tmp_path):
    short = ("recipe.epochs=2", "recipe.steps_per_epoch=2", "logger=csv")
    folder = trained(tmp_path, "run", "+experiment=retrain_micro", *short)
    result = read_result(folder)
    assert "1,200 synthetic test images" in result["conclusions"][0]
    assert [row["epoch"] for row in read_rows(folder / "history.csv")] == ["1", "2"]
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert load_checkpoint(folder / "model.ckpt").spec.classes[:2] == ("bar", "cross")
    again = trained(tmp_path, "again", "+experiment=evaluate", "checkpoint=run", "dataset=shapes", short[-1])
    for name in ("n", "top1", "top5"):
        assert read_result(again)["metrics"][name] == result["metrics"][name]


def test_two_classes_and_an_odd_handful_of_images_train_with_mixup(tmp_path):
    pictures = on_pictures(tmp_path, {"a": 4, "b": 3})
    overrides = (*RETRAIN[:2], "recipe.epochs=1", *pictures, "hydra.run.dir=run")
    said = run_here(*overrides, cwd=tmp_path).succeeded()
    for words in ("rate: 0.001 (0.0005 × 1024/512)", "takes 5 images", "within its warm-up", "2 validation"):
        assert words in said
    assert torch.load(tmp_path / "run/resume.ckpt", weights_only=True)["global_step"] == 1
    assert "top5" not in read_result(tmp_path / "run")["metrics"]


def test_the_seed_decides_the_weights_and_held_out_images_do_not(tmp_path):
    first = trained(tmp_path, "first", *RETRAIN, *on_pictures(tmp_path))  # its recipe keeps the last epoch
    bare = (*on_pictures(tmp_path / "bare", {"train/a": 5, "train/b": 4}), "dataset.val_fraction=0")
    unjudged, other = (trained(tmp_path, f"seed{n}", *RETRAIN, *bare, f"seed={n}") for n in (0, 1))
    assert_identical(weights(first / "model.ckpt"), weights(unjudged / "model.ckpt"))
    assert not torch.equal(*(weights(run / "model.ckpt")["head.weight"] for run in (first, other)))
    assert [read_result(run)["metrics"]["n"] for run in (first, unjudged)] == [7, 0]


def test_transfer_keeps_the_trunk_at_a_new_size_with_a_new_head(tmp_path):
    before = weights(trained(tmp_path, "start", *RETRAIN, *on_pictures(tmp_path)) / "model.ckpt")
    others = on_pictures(tmp_path / "others", {"x": 3, "y": 3, "z": 3})
    slowly = ("recipe=transfer_cpu", "recipe.epochs=2", "recipe.lr=1e-7", "seed=1")
    folder = trained(tmp_path, "run", "+experiment=transfer", "checkpoint=start/model.ckpt", *slowly, *others)
    after = weights(folder / "model.ckpt")
    assert (after["pos_embed"].shape, after["head.weight"].shape) == ((1, 37, 16), (3, 16))
    torch.testing.assert_close(after["blocks.0.fc1.weight"], before["blocks.0.fc1.weight"])


def test_a_retrained_cnn_teaches(tmp_path):
    short = ("recipe.epochs=2", *on_pictures(tmp_path))
    trained(tmp_path, "teacher", "+experiment=retrain", *CNN, "recipe=retrain_cpu", *short)
    alone = trained(tmp_path, "alone", "+experiment=retrain_micro", f"arch={STUDENT}", *short)
    distill = ("+experiment=distill", "recipe=distill_cpu", "checkpoint=teacher", f"arch={STUDENT}", *short)
    taught = weights(trained(tmp_path, "taught", *distill) / "model.ckpt")
    unheeded = weights(trained(tmp_path, "unheeded", *distill, "recipe.distillation.weight=0") / "model.ckpt")
    assert_identical(unheeded, weights(alone / "model.ckpt"))  # so the two recipes compare like with like
    assert not torch.equal(taught["pos_embed"], unheeded["pos_embed"])


def test_a_non_finite_loss_names_its_step_and_leaves_the_last_good_epoch(tmp_path, monkeypatch):
    sound, passes = Augmentation.batch, []

    def spoiling(self, pictures, labels):
        images, targets = sound(self, pictures, labels)
        passes.append(len(images))
        return images / (len(passes) != 5), targets

    command = (*RETRAIN, *on_pictures(tmp_path), "hydra.run.dir=run")
    monkeypatch.setattr(Augmentation, "batch", spoiling)
    run_here(*command, cwd=tmp_path).refused("loss is nan at step 5 (epoch 2)", "model.ckpt holds epoch 1")
    assert not (tmp_path / "run/result.json").exists()
    assert_identical(
        weights(tmp_path / "run/model.ckpt")["head.weight"],
        weights(tmp_path / "run/resume.ckpt")["network.head.weight"],
    )
    assert "Continuing after epoch 1 of 2" in run_here(*command, cwd=tmp_path).succeeded()


@pytest.mark.parametrize("workers", [0, 1])
def test_an_unreadable_image_is_named(tmp_path, workers):
    command = (*RETRAIN, *on_pictures(tmp_path), "recipe.repeats=1", f"trainer.workers={workers}")
    (broken := tmp_path / "pictures/train/a/2.png").write_bytes(b"")
    assert run_here(*command, cwd=tmp_path).refused("is empty").startswith(f"vitlab: {broken}")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("retrain", "no model is given"),
        (f"retrain arch={STUDENT} recipe=none", "recipe=none trains nothing; valid choices for retrain"),
        (f"retrain arch={STUDENT} recipe=distill", "is for +experiment=distill"),
        (f"retrain arch={STUDENT} recipe.epochs=0", "recipe.epochs=0"),
        (f"retrain arch={STUDENT} recipe.auto_augment=strong", "is no timm policy"),
        (f"retrain {' '.join(CNN)} recipe.device_batch_size=1", "has batch normalisation"),
        (f"transfer arch={STUDENT}", "no trained weights"),
        (f"transfer {' '.join(CNN)}", "no trained weights"),
        (f"distill {' '.join(CNN)}", "give the student as arch=FILE"),
        (f"distill arch={STUDENT}", "there is no teacher"),
        (f"distill arch={STUDENT} {' '.join(CNN)}", "the teacher test_resnet is untrained"),
        (f"distill arch={STUDENT} recipe=vitbench", "valid choices for distill: distill, distill_cpu"),
        (f"distill arch={STUDENT} recipe.distillation.blocks=[0]", "need the same length"),
        ("supernet_train supernet=pit", "slices of one supernet"),
        (f"supernet_train arch={STUDENT}", "arch: the supernet_train task does not read it"),
        ("supernet_train trainer.compile=true", "trainer.compile"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, command, words):
    run_here(*f"+experiment={command}".split(), *on_pictures(tmp_path), cwd=tmp_path).refused(words)
    assert not (tmp_path / "outputs").exists()


def test_a_bad_test_image_is_named_before_training(tmp_path):
    command = ("+experiment=retrain", f"arch={STUDENT}", *SMALL, *on_pictures(tmp_path), "hydra.run.dir=run")
    (bad := tmp_path / "pictures/test/a/0.png").write_text("no picture")
    run_here(*command, cwd=tmp_path).refused(bad)
    assert not (tmp_path / "run").exists()


def test_a_named_model_takes_the_place_of_retrain_micros_own(tmp_path):
    short = ("+experiment=retrain_micro", *on_pictures(tmp_path), "recipe.epochs=1")
    first = trained(tmp_path, "first", *short, "backbone.name=test_vit", "backbone.pretrained=false")
    second = trained(tmp_path, "second", *short, "checkpoint=first")
    assert [read_result(folder)["details"]["model"] for folder in (first, second)] == ["test_vit"] * 2
