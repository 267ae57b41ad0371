"""Whatever callbacks do, the reported figure is that of model.ckpt, or the run is refused."""

import sys
from dataclasses import replace

import pytest
import torch

from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import SMALL, STUDENT, assert_identical, on_pictures, weights
from vitlab.models.checkpoints import load_checkpoint
from vitlab.tasks.train import training_run

BUILTIN = "lightning.pytorch.callbacks"
HOOKS = """\
import os, torch
from lightning import Callback

class Watch(Callback):
    def on_validation_batch_end(self, trainer, module, *_):
        torch.save(module.network.state_dict(), f"validated{trainer.current_epoch + 1}.pt")
        module.log("mine", 1.0, batch_size=1)
    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 1 and os.path.exists("fail"):
            raise OSError("switched off")

class Shift(Callback):
    def on_train_end(self, trainer, module):
        next(module.network.parameters()).data.add_(1)

class Halve(Callback):
    def on_train_epoch_start(self, trainer, module):
        trainer.optimizers[0].param_groups[0]["lr"] /= 2
"""
EMA = f"+callbacks.ema._target_={BUILTIN}.EMAWeightAveraging", "+callbacks.ema.decay=0.9"
WATCH = "+callbacks.watch._target_=hooks.Watch"
NO_VALIDATION = {"train/a": 5, "train/b": 4, "test/a": 4, "test/b": 3}


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs a small training. `train.evaluated` gets the weights behind each reported figure."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "hooks", raising=False)
    (tmp_path / "hooks.py").write_text(HOOKS)
    evaluate = training_run.evaluate

    def watched(module, *rest):
        command.evaluated = {key: value.clone() for key, value in module.network.state_dict().items()}
        return evaluate(module, *rest)

    def command(*keys, folder="run", counts=None):
        usual = "+experiment=retrain", f"arch={STUDENT}", *SMALL, "trainer.accelerator=cpu"
        images = on_pictures(tmp_path, counts)
        return run_here(*usual, *images, "recipe.lr=1", *keys, f"hydra.run.dir={folder}", cwd=tmp_path)

    monkeypatch.setattr(training_run, "evaluate", watched)
    return command


@pytest.mark.parametrize(
    "keys",
    [(*EMA, "recipe.keep=last"), (*EMA, "recipe.keep=best"), ("+callbacks.shift._target_=hooks.Shift",)],
)
def test_the_validated_weights_are_saved_and_reported(tmp_path, train, keys):
    train(*keys, WATCH).succeeded()
    first, second = (float(row["val_top1"]) for row in read_rows(tmp_path / "run/history.csv"))
    kept = 1 if "recipe.keep=best" in keys and first > second else 2
    saved = weights(tmp_path / "run/model.ckpt")
    assert_identical(saved, dict(torch.load(tmp_path / f"validated{kept}.pt")))
    assert_identical(saved, train.evaluated)


def test_without_validation_the_final_average_is_saved(tmp_path, train):
    train(*EMA, "dataset.val_fraction=0", counts=NO_VALIDATION).succeeded()
    saved, state = weights(tmp_path / "run/model.ckpt"), torch.load(tmp_path / "run/resume.ckpt")
    assert_identical(saved, train.evaluated)
    assert_identical(saved, {key: state["state_dict"][f"network.{key}"] for key in saved})
    assert not all(torch.equal(saved[key], state["current_model_state"][f"network.{key}"]) for key in saved)


def test_averaging_leaves_training_as_it_is_and_continues_exactly(tmp_path, train):
    train(folder="plain").succeeded()
    train(*EMA, WATCH, folder="whole").succeeded()
    plain = weights(tmp_path / "plain/model.ckpt")
    raw = torch.load(tmp_path / "whole/resume.ckpt")["current_model_state"]
    assert_identical(plain, {key: raw[f"network.{key}"] for key in plain})
    (tmp_path / "fail").touch()
    assert train(*EMA, WATCH).status != 0
    (tmp_path / "fail").unlink()
    assert "Continuing after epoch 1" in train(*EMA, WATCH).succeeded()
    assert_identical(weights(tmp_path / "run/model.ckpt"), weights(tmp_path / "whole/model.ckpt"))


@pytest.mark.parametrize("averaging", [(), EMA])
def test_a_model_checkpoints_file_opens_as_a_model(tmp_path, train, averaging):
    save = f"+callbacks.save._target_={BUILTIN}.ModelCheckpoint", "+callbacks.save.filename=mine"
    train(*save, *averaging).succeeded()
    own, kept = (load_checkpoint(tmp_path / "run" / name) for name in ("checkpoints/mine.ckpt", "model.ckpt"))
    assert own.spec == replace(kept.spec, temperature=1)  # that is fitted after training
    assert_identical(own.network.state_dict(), kept.network.state_dict())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            f"+callbacks.a._target_={BUILTIN}.StochasticWeightAveraging +callbacks.a.swa_lrs=0.1",
            ("callbacks.a", "learning rate"),
        ),
        (f"+callbacks.a._target_={BUILTIN}.BatchSizeFinder", ("callbacks.a", "recipe.batch_size")),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_acc", ("val_acc", "val_top1")),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_top5", ("val_top5", "val_top1")),
        ("+scheduler.monitor=val_acc", ("scheduler.monitor=val_acc", "val_top1")),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(tmp_path, train, keys, words):
    train(*keys.split()).refused(*words)
    assert not (tmp_path / "run/run.json").exists()


def test_a_callback_that_sets_the_rate_is_refused_at_once(tmp_path, train):
    train("+callbacks.a._target_=hooks.Halve").refused("changed the optimiser's learning rates")
    assert not (tmp_path / "run/model.ckpt").exists()


def test_a_value_of_ones_own_can_be_monitored(tmp_path, train):
    stopping, monitor = (WATCH, "callbacks=early_stopping"), "callbacks.early_stopping.monitor"
    train(*stopping, f"{monitor}=mine").succeeded()
    assert read_result(tmp_path / "run")["metrics"]["n"] == 7
    train(*stopping, f"{monitor}=mien", folder="misspelt").refused("monitors mien", "mine")
