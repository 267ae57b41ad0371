"""A user's own Trainer arguments, callbacks and loggers, from the command line."""

import sys

import pytest
import torch

from tests.e2e.commands import read_result, run, run_here
from tests.e2e.miniature import on_table
from tests.e2e.training_runs import SMALL, STUDENT, on_pictures, weights

MODULE = """\
from pathlib import Path
from lightning import Callback
from lightning.pytorch.loggers import CSVLogger

class StopAfter(Callback):
    def __init__(self, epochs):
        self.epochs = epochs
    def on_train_epoch_end(self, trainer, module):
        Path(f"seen_by_{trainer.global_rank}").write_text(str(trainer.gradient_clip_val))
        trainer.should_stop = trainer.current_epoch + 1 >= self.epochs

class Sheet(CSVLogger):
    pass
"""


@pytest.fixture
def training(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "my_hooks", raising=False)
    (tmp_path / "my_hooks.py").write_text(MODULE)
    for name, text in {
        "callbacks/stop": "stop: {_target_: my_hooks.StopAfter, epochs: 1}",
        "logger/sheet": "{_target_: my_hooks.Sheet, name: sheet}",
    }.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True)
        (tmp_path / "mine" / f"{name}.yaml").write_text(text)
    keys = f"arch={STUDENT}", *SMALL, *on_pictures(tmp_path), "trainer.accelerator=cpu"
    return "--config-dir", "mine", "+experiment=retrain", *keys


@pytest.mark.parametrize("processes", [1, 2])
def test_own_callback_logger_and_argument(tmp_path, training, processes):
    own = "callbacks=stop", "logger=sheet", "trainer.gradient_clip_val=0.5", "trainer.strategy=ddp"
    command = *training, *own, f"trainer.devices={processes}", "hydra.run.dir=run"
    said = run(*command, cwd=tmp_path).succeeded()
    assert "Epoch 1 of 2" in said and "Epoch 2 of 2" not in said
    assert said.count("Device: CPU") == 1
    assert any("stopped early" in note for note in read_result(tmp_path / "run")["notes"])
    assert [path.read_text() for path in tmp_path.glob("seen_by_*")] == ["0.5"] * processes
    (log,) = (tmp_path / "run/sheet").glob("*/metrics.csv")
    assert {"val_top1", "top1"} <= set(log.read_text().splitlines()[0].split(","))

    assert "already finished" in run(*command, cwd=tmp_path).succeeded()
    (tmp_path / "my_hooks.py").write_text(MODULE.replace("+ 1", ""))
    run(*command, cwd=tmp_path).refused("earlier version", "my_hooks.py")


def test_clipping_changes_the_weights_and_a_profile_is_printed(tmp_path, training):
    run_here(*training, "hydra.run.dir=plain", cwd=tmp_path).succeeded()
    keys = "+trainer.gradient_clip_val=1e-9", "trainer.profiler=simple", "hydra.run.dir=clipped"
    assert "run_training_epoch" in run_here(*training, *keys, cwd=tmp_path).succeeded()
    plain, clipped = (weights(tmp_path / name / "model.ckpt") for name in ("plain", "clipped"))
    assert not all(torch.equal(plain[name], clipped[name]) for name in plain)


def test_tensorboard_gets_the_metrics_of_a_task_that_does_not_train(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run_here(*on_table(tmp_path), "logger=tensorboard", "hydra.run.dir=run", cwd=tmp_path).succeeded()
    (point,) = (
        events.EventAccumulator(str(tmp_path / "run/tensorboard/version_0")).Reload().Scalars("spearman")
    )
    assert point.value == pytest.approx(read_result(tmp_path / "run")["metrics"]["spearman"], abs=1e-6)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("+callbacks.a._target_=absent.Hook", ("callbacks.a._target_=absent.Hook", "working folder")),
        ("+callbacks.a._target_=my_hooks.StopAfter", ("callbacks.a", "'epochs'")),
        ("+callbacks.a._target_=collections.Counter", ("gives a Counter", "Callback")),
        ("+callbacks.a.patience=1", ("callbacks.a", "needs _target_")),
    ],
)
def test_a_bad_callback_is_refused_before_any_work(tmp_path, training, keys, words):
    run_here(*training, keys, cwd=tmp_path).refused(*words)
    assert not (tmp_path / "outputs").exists()


def test_early_stopping_needs_validation(tmp_path):
    keys = "+experiment=search_micro", "proxy=params", "logger=none", "callbacks=early_stopping"
    run_here(*keys, cwd=tmp_path).refused("callbacks.early_stopping monitors val_top1")


def test_an_edit_of_one_of_several_callbacks_is_a_different_run(tmp_path, training):
    command = *training, "callbacks=[stop,none]", "hydra.run.dir=run"
    run_here(*command, cwd=tmp_path).succeeded()
    (tmp_path / "mine/callbacks/stop.yaml").write_text("stop: {_target_: my_hooks.StopAfter, epochs: 2}")
    run_here(*command, cwd=tmp_path).refused("callbacks.stop.epochs=1, not 2")
