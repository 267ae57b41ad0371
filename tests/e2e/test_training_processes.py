"""Training in real processes: several at once, and ones that are stopped."""

import os
import signal

import pytest

from tests.e2e.commands import (
    ROOT,
    finish,
    read_result,
    read_rows,
    run,
    run_folders,
    run_here,
    started,
    wait_until,
)
from tests.e2e.training_runs import SMALL, STUDENT, assert_identical, on_pictures, weights

# Python runs it as each process starts. Only the first process saves a model, so the others' are copied out.
KEEP_EACH_RANKS_WEIGHTS = """
import os

if "RANK" in os.environ:
    import torch
    from vitlab.training.classifier import ClassifierModule

    def keep(module, stage):
        name = f"{module.trainer.default_root_dir}/rank{module.global_rank}.pt"
        torch.save({"state_dict": module.network.state_dict()}, name)

    ClassifierModule.teardown = keep
"""
TWO = ("trainer.devices=2", "trainer.accelerator=cpu")


@pytest.fixture
def watched(tmp_path):
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(KEEP_EACH_RANKS_WEIGHTS)
    return {"PYTHONPATH": f"{hooks}{os.pathsep}{ROOT}"}


def assert_ranks_agree(folder):
    for rank in (0, 1):
        assert_identical(weights(folder / f"rank{rank}.pt"), weights(folder / "model.ckpt"))
    assert read_result(folder)["metrics"]["n"] == 7
    for row in read_rows(folder / "history.csv"):
        assert round(float(row["val_top1"])) in (0, 33, 67, 100)  # of three images, not of four


def test_two_processes_in_a_sweep_share_weights_and_batch_statistics(tmp_path, watched):
    cnn = ("+experiment=retrain", "backbone.name=test_resnet", "backbone.pretrained=false", *SMALL)
    sweep = (*on_pictures(tmp_path), "recipe.img_size=32", TWO[1], "trainer.devices=2,1", "-m")
    said = run(*cnn, *sweep, cwd=tmp_path, env=watched).succeeded()
    two, one = run_folders(tmp_path)
    assert sorted(path.parent for path in tmp_path.rglob("run.json")) == [two, one]
    assert said.count("Epoch 2 of 2") == 2
    assert_ranks_agree(two)


def test_two_processes_train_one_supernet_and_continue_after_sigterm(tmp_path, watched):
    supernet = ("+experiment=supernet_train", "supernet=micro", *SMALL, "recipe.device_batch_size=1")
    command = (*supernet, *on_pictures(tmp_path), "recipe.epochs=6", *TWO)
    with started(*command, "hydra.run.dir=stopped", cwd=tmp_path) as process:
        wait_until((tmp_path / "stopped/resume.ckpt").exists, process)
        process.terminate()
        assert finish(process).status == 143
    for name in ("stopped", "whole"):
        said = run(*command, f"hydra.run.dir={name}", cwd=tmp_path, env=watched).succeeded()
        assert ("Continuing after epoch" in said) == (name == "stopped")
        assert_ranks_agree(tmp_path / name)
    assert_identical(weights(tmp_path / "stopped/model.ckpt"), weights(tmp_path / "whole/model.ckpt"))


def test_two_processes_distil_one_student_and_continue_after_a_kill(tmp_path, watched):
    pictures = on_pictures(tmp_path)
    cnn = ("+experiment=retrain", "backbone.name=test_resnet", "backbone.pretrained=false", *SMALL)
    run_here(*cnn, *pictures, "recipe.img_size=32", "hydra.run.dir=teacher", cwd=tmp_path).succeeded()
    command = ("+experiment=distill", "recipe=distill_cpu", f"arch={STUDENT}", "checkpoint=teacher")
    command += (*SMALL[2:], "recipe.epochs=6", *pictures, *TWO)
    with started(*command, "hydra.run.dir=killed", cwd=tmp_path) as process:
        wait_until((tmp_path / "killed/resume.ckpt").exists, process)
        os.killpg(process.pid, signal.SIGKILL)
    for name in ("killed", "whole"):
        said = run(*command, f"hydra.run.dir={name}", cwd=tmp_path, env=watched).succeeded()
        assert ("Continuing after epoch" in said) == (name == "killed")
        assert_ranks_agree(tmp_path / name)
    assert_identical(weights(tmp_path / "killed/model.ckpt"), weights(tmp_path / "whole/model.ckpt"))


def test_a_run_that_is_terminated_and_then_killed_ends_like_an_undisturbed_one(tmp_path):
    command = ("+experiment=retrain", f"arch={STUDENT}", *SMALL, *on_pictures(tmp_path), "recipe.epochs=30")
    state, last_saved = tmp_path / "run/resume.ckpt", None

    def has_saved_again():
        return state.exists() and state.stat().st_mtime_ns != last_saved

    for number, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)):
        with started(*command, "hydra.run.dir=run", cwd=tmp_path) as process:
            wait_until(has_saved_again, process)
            process.send_signal(number)
            outcome = finish(process)
        assert (outcome.status, outcome.stderr) == (status, "")
        last_saved = state.stat().st_mtime_ns
    for name in ("run", "whole"):
        said = run_here(*command, f"hydra.run.dir={name}", cwd=tmp_path).succeeded()
        assert (
            ("Continuing after epoch" in said) == read_result(tmp_path / name)["resumed"] == (name == "run")
        )
        assert len(read_rows(tmp_path / name / "history.csv")) == 30
    assert_identical(weights(tmp_path / "run/model.ckpt"), weights(tmp_path / "whole/model.ckpt"))


def test_sigterm_to_the_whole_group_with_image_decoders(tmp_path):
    command = ("+experiment=retrain", f"arch={STUDENT}", *SMALL, *on_pictures(tmp_path), "recipe.epochs=300")
    with started(*command, "trainer.workers=2", "hydra.run.dir=run", cwd=tmp_path) as process:
        wait_until((tmp_path / "run/resume.ckpt").exists, process)
        os.killpg(process.pid, signal.SIGTERM)
        outcome = finish(process)
    assert (outcome.status, outcome.stderr) == (143, "")
