"""A user's own data module, Dataset, optimiser and scheduler, from the command line."""

import re
import shlex
import sys
from dataclasses import replace

import pytest
import torch

import vitlab
from tests.e2e.commands import ROOT, read_result, read_rows, run, run_here
from tests.e2e.training_runs import assert_identical, weights
from tests.pretrained.backbones import save_backbone
from vitlab.models.checkpoints import load_checkpoint
from vitlab.training.evaluation import ExactAccuracy

BLOCKS = {
    name: text
    for page in ROOT.glob("docs/extending*.md")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
}
VARIANTS = """
import numpy as np
from lightning import Callback
from PIL import Image
from torch.utils.data import Dataset, SubsetRandomSampler

class Watch(Callback):
    def on_train_batch_start(self, trainer, module, *_):
        self.before = [p.detach().clone() for p in module.parameters()]
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if trainer.global_step == 1:
            moved = torch.cat([(p - q).flatten() for p, q in zip(module.parameters(), self.before)])
            torch.save([moved.norm().item(), trainer.optimizers[0].param_groups[0]["lr"]], "first_step.pt")

class Fail(Callback):
    def on_train_batch_end(self, trainer, *_):
        import os
        if trainer.global_step == 7 and os.path.exists("fail"):
            raise OSError("switched off")

class Awkward(Stripes):
    '''One data set, split by samplers; shuffled and incomplete evaluation; a hook that the images need.'''
    def setup(self, stage):
        super().setup(stage)
        images, labels = map(torch.cat, zip(self.train.tensors, self.val.tensors, self.test.tensors))
        self.all = TensorDataset(images[..., ::2, ::2].repeat_interleave(3, 2), labels)
    def loader(self, start, end):
        return DataLoader(self.all, 4, sampler=SubsetRandomSampler(range(start, end)), drop_last=True)
    def train_dataloader(self):
        return self.loader(0, 22)
    def val_dataloader(self):
        return self.loader(40, 53)
    def test_dataloader(self):
        return self.loader(53, 64)
    def on_after_batch_transfer(self, batch, index):
        images = torch.nn.functional.interpolate(batch[0], (32, 32))
        return images + 0.1 * torch.randn_like(images) if self.trainer.training else images, batch[1]

class TestIsVal(Stripes):
    def test_dataloader(self):
        return self.val_dataloader()

class Dicts(Stripes):
    def on_after_batch_transfer(self, batch, index):
        return {"image": batch[0]}

class Unnormalised(Stripes):
    mean, std = 0, 1

class GreyAndTall(Stripes):
    mean, std = 0.5, 0.25
    def on_after_batch_transfer(self, batch, index):
        return batch[0][:, :1, :, :16], batch[1]

class Pictures(Dataset):
    classes = ["dark", "bright"]
    def __init__(self, first, last):
        self.numbers = range(first, last)
    def __len__(self):
        return len(self.numbers)
    def __getitem__(self, index):
        number = self.numbers[index]
        return Image.fromarray(np.full((20, 24), number + 150 * (number % 2), np.uint8)), number % 2
"""
PICTURES = """
train: {_target_: my_data.Pictures, first: 0, last: 20}
test: {_target_: my_data.Pictures, first: 18, last: 27}
val_fraction: 0.2
"""
SMALL = "arch=autoformer:d16:h1:r2:i32:p8:c2", "trainer.accelerator=cpu"
TRAIN = "--config-dir", "my_conf", "+experiment=retrain_micro", *SMALL, "logger=none", "recipe.epochs=2"
EVALUATE = "--config-dir", "my_conf", "+experiment=evaluate", "logger=none", "checkpoint=run"


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "my_data", raising=False)
    (tmp_path / "my_conf/dataset").mkdir(parents=True)
    (tmp_path / "my_data.py").write_text(BLOCKS["my_data.py"] + VARIANTS)
    (tmp_path / "my_conf/dataset/stripes.yaml").write_text(BLOCKS["my_conf/dataset/stripes.yaml"])
    (tmp_path / "my_conf/dataset/pictures.yaml").write_text(PICTURES)


def module(name):
    return "dataset=stripes", f"dataset._target_=my_data.{name}"


def test_own_data_module_sgd_early_stopping_tensorboard_and_clipping(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    documented = shlex.split(BLOCKS["train_stripes.sh"].replace("\\\n", ""))[3:]
    plain_steps = "recipe.warmup_epochs=0", "recipe.weight_decay=0", "trainer.num_sanity_val_steps=1"
    hooks = (
        "+callbacks.watch._target_=my_data.Watch",
        "+callbacks.save._target_=lightning.pytorch.callbacks.ModelCheckpoint",
    )
    monitor = "+callbacks.save.monitor=val_loss", "+callbacks.save.dirpath=saved"
    command = (
        *documented,
        *SMALL,
        *plain_steps,
        *hooks,
        *monitor,
        "trainer.gradient_clip_val=0.25",
        "hydra.run.dir=run",
    )
    run(*command, cwd=tmp_path).succeeded()
    folder = tmp_path / "run"
    result, history = read_result(folder), read_rows(folder / "history.csv")

    # The data module: its splits, its batches of 8, its names and its normalisation.
    assert result["details"]["images"] == {"train": 40, "val": 13, "test": 11}
    assert (result["metrics"]["n"], result["metrics"]["top1"]) == (11, 100)
    state, spec = torch.load(folder / "resume.ckpt"), vitlab.load(folder / "model.ckpt").spec
    assert state["global_step"] == 5 * len(history)
    assert (spec.classes, spec.preprocessing.std) == (("across", "down"), (0.5, 0.5, 0.5))

    # SGD and clipping: Nesterov's first step is the rate × (1 + momentum) × the gradient's clipped norm.
    assert torch.load(tmp_path / "first_step.pt") == pytest.approx([0.05 * 1.9 * 0.25, 0.05], rel=1e-3)

    # EarlyStopping: two epochs after the first best one, out of 15.
    accuracies = [float(row["val_top1"]) for row in history]
    assert len(history) == accuracies.index(max(accuracies)) + 3 < 15

    # TensorBoard has the curves, without the sanity check; ModelCheckpoint has the lowest validation loss.
    board = events.EventAccumulator(str(folder / "tensorboard/version_0")).Reload()
    assert [point.value for point in board.Scalars("val_top1")][: len(history)] == pytest.approx(accuracies)
    losses = [point.value for point in board.Scalars("val_loss")]
    assert len(losses) == len(history)
    assert [torch.load(path)["epoch"] for path in tmp_path.glob("saved/*")] == [losses.index(min(losses))]

    # As if it had been killed before its result: it does not train on.
    kept = weights(folder / "model.ckpt")
    (folder / "result.json").unlink()
    assert "stopped early" in run(*command, cwd=tmp_path).succeeded()
    assert read_rows(folder / "history.csv") == history
    assert_identical(weights(folder / "model.ckpt"), kept)


def test_an_early_stopped_run_keeps_its_best_epoch_under_a_recipe_that_keeps_the_last(tmp_path, monkeypatch):
    real, scores = ExactAccuracy.result, iter([10, 60, 30, 50])
    monkeypatch.setattr(ExactAccuracy, "result", lambda self: replace(real(self), top1=next(scores)))
    stopping = "callbacks=early_stopping", "callbacks.early_stopping.patience=1", "recipe.epochs=9"
    run_here(
        *TRAIN, *module("Stripes"), "recipe=vitbench", *stopping, "hydra.run.dir=run", cwd=tmp_path
    ).succeeded()
    assert len(read_rows(tmp_path / "run/history.csv")) == 3
    assert read_result(tmp_path / "run")["metrics"]["epoch"] == 2
    best = torch.load(tmp_path / "run/resume.ckpt")["kept"]["weights"]
    assert_identical(weights(tmp_path / "run/model.ckpt"), best)


def test_each_image_counts_once_on_two_processes_and_a_stopped_run_continues_exactly(tmp_path):
    own = *module("Awkward"), "trainer.devices=2", "+callbacks.fail._target_=my_data.Fail", "recipe.epochs=5"
    command = *TRAIN, *own, "scheduler._target_=torch.optim.lr_scheduler.OneCycleLR"
    run(*command, "hydra.run.dir=whole", cwd=tmp_path).succeeded()
    (tmp_path / "fail").touch()
    assert run(*command, "hydra.run.dir=run", cwd=tmp_path).status
    (tmp_path / "fail").unlink()
    assert "Continuing after epoch 3" in run(*command, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    whole, continued = (torch.load(tmp_path / name / "resume.ckpt") for name in ("whole", "run"))
    assert_identical(continued["state_dict"], whole["state_dict"])
    assert whole["global_step"] == 5 * (22 // 8)

    trained = read_result(tmp_path / "run")
    assert trained["details"]["images"] == {"train": 22, "val": 13, "test": 11}
    run_here(*EVALUATE, *module("Awkward"), "hydra.run.dir=again", cwd=tmp_path).succeeded()
    again = read_result(tmp_path / "again")["metrics"]
    assert (again["n"], again["top1"]) == (trained["metrics"]["n"], trained["metrics"]["top1"])
    assert again["n"] == 11
    run_here(*EVALUATE, *module("Unnormalised"), cwd=tmp_path).refused("its mean is [0", "backbone.mean")


def test_a_test_loader_that_repeats_validation_gives_no_test_figure(tmp_path):
    said = run_here(*TRAIN, *module("TestIsVal"), "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert "There is no test figure" in said and read_result(tmp_path / "run")["details"]["split"] == "val"
    (tmp_path / "my_data.py").write_text(BLOCKS["my_data.py"].replace("shuffle=True", "") + VARIANTS)
    run_here(*TRAIN, *module("TestIsVal"), "hydra.run.dir=run", cwd=tmp_path).refused("earlier version")


def test_own_datasets_are_held_out_and_rid_of_copies_like_a_folder(tmp_path):
    run_here(*TRAIN, "dataset=pictures", "hydra.run.dir=run", cwd=tmp_path).succeeded()
    details = read_result(tmp_path / "run")["details"]
    assert (details["images"], details["classes"]) == ({"train": 16, "val": 4, "test": 7}, ["dark", "bright"])
    run_here(*EVALUATE, "dataset=pictures", "hydra.run.dir=again", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "again")["metrics"]["n"] == 7


def test_a_data_module_of_grey_and_tall_images_needs_such_a_model(tmp_path):
    save_backbone(tmp_path / "odd.ckpt", img_size=[32, 16], in_chans=1, logits=1, classes=("a", "b"))
    run_here(*TRAIN, *module("GreyAndTall"), cwd=tmp_path).refused("gives grey images", "reads RGB")
    keys = (
        "+experiment=transfer",
        "recipe=transfer_cpu",
        "checkpoint=odd.ckpt",
        *TRAIN[-2:],
        "hydra.run.dir=run",
    )
    run_here(*TRAIN[:2], *keys, *module("GreyAndTall"), cwd=tmp_path).succeeded()
    steps = load_checkpoint(tmp_path / "run").spec.preprocessing
    assert (steps.input_shape, steps.std) == ((1, 32, 16), (0.25,))


def test_calibration_takes_a_data_module(tmp_path):
    keys = (
        "+experiment=calibrate_demo",
        "calibration=dim",
        "backbone.img_size=32",
        "calibration.baseline.epochs=1",
        "logger=none",
    )
    run_here(
        "--config-dir", "my_conf", *keys, *module("Stripes"), "hydra.run.dir=run", cwd=tmp_path
    ).succeeded()
    assert len(read_rows(tmp_path / "run/predictions.csv")) == 11


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("dataset._target_=my_data.Dicts", ("a batch must be", "not dict")),
        ("dataset._target_=collections.Counter", ("gives a Counter", "LightningDataModule")),
        ("+dataset.typo=1", ("my_data.Stripes", "typo")),
        ("recipe.img_size=16", ("32 px", "reads 16 px")),
        ("recipe.flip=0", ("recipe.flip", "data module")),
        ("recipe=retrain_tiny", ("set recipe.batch_size=8",)),
        ("optimizer.lr=0.1", ("set recipe.lr",)),
        ("optimizer.momentun=0.1", ("optimizer", "momentun")),
        ("scheduler._target_=torch.optim.lr_scheduler.StepLR", ("scheduler", "step_size")),
        ("scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau", ("scheduler.monitor is missing",)),
        ("scheduler.interval=batch", ("scheduler.interval", "step, epoch")),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, keys, words):
    run_here(*TRAIN, "dataset=stripes", keys, cwd=tmp_path).refused(*words)
    assert not (tmp_path / "outputs").exists()


def test_a_key_that_the_data_module_overrules_is_refused_in_a_file_too(tmp_path):
    (tmp_path / "my_conf/recipe").mkdir()
    (tmp_path / "my_conf/recipe/own.yaml").write_text("defaults: [retrain_cpu, _self_]\nflip: 0")
    run_here(*TRAIN, "dataset=stripes", "recipe=own", cwd=tmp_path).refused("recipe.flip", "data module")
