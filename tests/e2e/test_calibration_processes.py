"""Calibration in real processes: two at once, and ones that are killed."""

import os

import torch
from safetensors.torch import load_file

from tests.e2e.calibration_runs import small_calibration
from tests.e2e.commands import ROOT, read_result, read_rows, run, run_here, started, wait_until
from tests.e2e.training_runs import assert_identical, weights

# Python runs it as each process starts. Only the first process saves a model, so the other's is copied out.
KEEP_THE_SECOND_RANKS_WEIGHTS = """
import os

if os.environ.get("RANK") == "1":
    import torch
    from vitlab.calibration.module import CalibratorModule

    def keep(module):
        name = f"{module.trainer.default_root_dir}/rank1.pt"
        torch.save({"state_dict": module.network.state_dict()}, name)

    CalibratorModule.on_train_end = keep
"""


def without_key_biases(state):
    """They change no output, so their gradient is rounding error alone, which Adam scales up."""
    return {name: t.view(3, -1)[::2] if name.endswith("qkv.bias") else t for name, t in state.items()}


def test_two_processes_give_the_masks_and_the_weights_of_one(tmp_path):
    """The 29 images end each epoch with an odd step."""
    command = (
        *small_calibration(tmp_path),
        "calibration.dim.layer=2",
        "calibration.dim.images=5",
        "calibration.extras=[fold_back,mixup]",
    )
    run_here(*command, "hydra.run.dir=one", cwd=tmp_path).succeeded()
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(KEEP_THE_SECOND_RANKS_WEIGHTS)
    env = {"PYTHONPATH": f"{hooks}{os.pathsep}{ROOT}"}
    run(*command, "trainer.devices=2", "hydra.run.dir=two", cwd=tmp_path, env=env).succeeded()
    one, two = tmp_path / "one", tmp_path / "two"

    for arm in ("baseline", "token"):
        first, second = (load_file(folder / "arms" / arm / "masks.safetensors") for folder in (one, two))
        assert not first["masks"].all() and first["images"].max() == 5
        assert torch.equal(second["masks"], first["masks"])
        torch.testing.assert_close(second, first, rtol=1e-3, atol=1e-5)
    for arm in ("baseline", "control_1", "token", "dim", "all", "fold_back", "mixup_3"):
        shared = weights(two / "arms" / arm / "model.ckpt")
        assert_identical(weights(two / "arms" / arm / "rank1.pt"), shared)
        alone = weights(one / "arms" / arm / "model.ckpt")
        torch.testing.assert_close(without_key_biases(shared), without_key_biases(alone), rtol=0, atol=2e-5)
    assert read_rows(one / "predictions.csv") == read_rows(two / "predictions.csv")
    assert read_result(one)["details"]["arm"] == read_result(two)["details"]["arm"]


def test_a_kill_in_either_stage_continues_to_the_undisturbed_result(tmp_path):
    command = (
        *small_calibration(tmp_path),
        "recipe.epochs=8",
        "recipe.drop_path=0.1",
        "calibration.extras=[]",
    )
    for arm in ("token", "all"):
        with started(*command, "hydra.run.dir=run", cwd=tmp_path) as process:
            wait_until((tmp_path / "run/arms" / arm / "resume.ckpt").exists, process)
        assert not (tmp_path / "run/arms" / arm / "history.json").exists()
    assert "Continuing after epoch" in (tmp_path / "run/run.log").read_text()  # in the token stage
    said = run_here(*command, "hydra.run.dir=run", cwd=tmp_path).succeeded()
    assert "Continuing after epoch" in said and "Training +Token" not in said
    run_here(*command, "hydra.run.dir=whole", cwd=tmp_path).succeeded()
    run_folder, whole = tmp_path / "run", tmp_path / "whole"
    assert read_result(run_folder)["resumed"]
    for name in ("model.ckpt", "arms/all/model.ckpt"):
        assert_identical(weights(run_folder / name), weights(whole / name))
    assert_identical(load_file(run_folder / "masks.safetensors"), load_file(whole / "masks.safetensors"))
    assert read_rows(run_folder / "predictions.csv") == read_rows(whole / "predictions.csv")
