"""Commands on a simulated GPU: what crosses to it, and what happens when its memory is short."""

import math
import shutil

import pytest
import torch

from experiments.gpu_check.simulated_gpu import simulated_gpu
from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import assert_identical, on_pictures, weights
from vitlab.training.classifier import ClassifierModule

ARCH = "arch=autoformer:d16:h1-1-1:r2-2-2:i32:p4:c2"
TRAIN = (
    "+experiment=retrain_micro",
    ARCH,
    "recipe.epochs=2",
    "recipe.warmup_epochs=0",
    "recipe.batch_size=16",
)
COUNTS = {
    f"{split}/{name}": count for split, count in (("train", 16), ("val", 2), ("test", 16)) for name in "ab"
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("gpu")


@pytest.fixture(scope="module")
def command(root):
    pictures = on_pictures(root, COUNTS)

    def on_the_gpu(folder, *keys, memory=2**34):
        with simulated_gpu(memory=int(memory)) as gpu:
            return run_here(*keys, *pictures, "trainer.workers=0", f"hydra.run.dir={folder}", cwd=root), gpu

    return on_the_gpu


@pytest.fixture(scope="module")
def trained(command):
    outcome, gpu = command("ample", *TRAIN)
    outcome.succeeded()
    return gpu


def log_of(folder):
    return (folder / "run.log").read_text(encoding="utf-8")


def before_each_loss(monkeypatch, change):
    """`change(module, images)` may raise, or return a term to add to the loss."""
    plain = ClassifierModule.loss
    monkeypatch.setattr(ClassifierModule, "loss", lambda m, x, y: (change(m, x) or 0) + plain(m, x, y))


def test_training_takes_the_passes_that_fit_and_keeps_its_batch(root, command, trained):
    command("short", *TRAIN, memory=0.75 * trained.peak)[0].succeeded()
    assert "takes at most 8 images" in log_of(root / "short") and "at most" not in log_of(root / "ample")
    command("stated", *TRAIN, "recipe.device_batch_size=8")[0].succeeded()
    assert_identical(*(weights(root / name / "model.ckpt") for name in ("short", "stated")))


@pytest.mark.parametrize("epoch", [0, 1])
def test_running_out_in_the_middle_loses_no_finished_epoch(root, command, trained, monkeypatch, epoch):
    passes = []

    def run_out(module, images):
        if len(images) == 16 and module.global_step == 2 * epoch + 1:
            raise torch.OutOfMemoryError
        passes.append((module.current_epoch, len(images)))

    before_each_loss(monkeypatch, run_out)
    command(f"late{epoch}", *TRAIN)[0].succeeded()
    assert (
        passes == [[(0, 16), *[(0, 8)] * 4, *[(1, 8)] * 4], [(0, 16), (0, 16), (1, 16), *[(1, 8)] * 4]][epoch]
    )
    monkeypatch.undo()
    if not epoch:  # nothing is left of the first attempt
        command("eights", *TRAIN, "recipe.device_batch_size=8")[0].succeeded()
    found, expected = (
        read_rows(root / name / "history.csv") for name in (f"late{epoch}", ["eights", "ample"][epoch])
    )
    assert len(found) == 2 and found[0]["loss"] == expected[0]["loss"]


def test_a_stopped_run_goes_on_with_another_device_batch_size(root, command, monkeypatch):
    sizes = []

    def fail_in_the_second_epoch(module, images):
        if module.current_epoch:
            raise OSError("the disk is gone")

    with monkeypatch.context() as patch:
        before_each_loss(patch, fail_in_the_second_epoch)
        assert command("stopped", *TRAIN)[0].status
    before_each_loss(monkeypatch, lambda module, images: sizes.append(len(images)))
    command("stopped", *TRAIN, "recipe.device_batch_size=4")[0].succeeded()
    assert sizes == [4] * 8 and read_result(root / "stopped")["resumed"]


def test_memory_for_no_image_is_one_clear_error(command):
    command("none", *TRAIN, memory=100_000)[0].refused("too little free memory")


def test_a_loss_that_is_read_late_still_names_its_step(root, command, monkeypatch):
    before_each_loss(monkeypatch, lambda module, images: math.nan if module.global_step == 2 else 0)
    command("diverged", *TRAIN)[0].refused("the loss is nan at step 3 (epoch 2)", "holds epoch 1")


@pytest.mark.parametrize(
    ("task", "table", "column"), [("evaluate", None, "ece"), ("classify", "predictions.csv", "confidence")]
)
def test_images_cross_as_bytes_and_halved_batches_give_the_same(root, command, trained, task, table, column):
    shutil.copy(root / "ample" / "model.ckpt", root / "model.ckpt")
    keys = f"+experiment={task}", "checkpoint=model.ckpt"
    outcome, gpu = command(task, *keys)
    outcome.succeeded()
    pixels = read_result(root / task)["metrics"]["n"] * 3 * 32 * 32
    assert gpu.seen[torch.uint8] == pixels and gpu.seen[torch.float32] < 2 * pixels
    command(f"{task}-short", *keys, memory=gpu.peak / 2)[0].succeeded()
    assert "going on with" in log_of(root / f"{task}-short")

    def values(folder):
        rows = read_rows(folder / table) if table else [read_result(folder)["metrics"]]
        return [float(row[column]) for row in rows]

    assert values(root / f"{task}-short") == pytest.approx(values(root / task), abs=1e-4)
