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


def test_two_processes_give_the_masks_of_one_and_share_their_weights(tmp_path):
    command = (*small_calibration(tmp_path), "calibration.dim.layer=2", "calibration.dim.images=5")
    run_here(
        *command, "calibration=dim", "calibration.extras=[]", "hydra.run.dir=one", cwd=tmp_path
    ).succeeded()
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(KEEP_THE_SECOND_RANKS_WEIGHTS)
    same_baseline = ("checkpoint=one/arms/baseline/model.ckpt", "calibration.baseline.epochs=0")
    two = ("trainer.devices=2", "calibration.extras=[fold_back]", "hydra.run.dir=two")
    env = {"PYTHONPATH": f"{hooks}{os.pathsep}{ROOT}"}
    run(*command, *same_baseline, *two, cwd=tmp_path, env=env).succeeded()

    first, second = (
        load_file(tmp_path / name / "arms/baseline/masks.safetensors") for name in ("one", "two")
    )
    assert not first["masks"].all() and first["images"].max() == 5
    torch.testing.assert_close(second, first)
    for arm in ("control_1", "token", "dim", "all", "fold_back"):
        folder = tmp_path / "two/arms" / arm
        assert_identical(weights(folder / "rank1.pt"), weights(folder / "model.ckpt"))
    first, second = (read_rows(tmp_path / name / "predictions.csv") for name in ("one", "two"))
    assert [row["baseline"] for row in first] == [row["baseline"] for row in second]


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
    assert_identical(weights(run_folder / "model.ckpt"), weights(whole / "model.ckpt"))
    assert_identical(load_file(run_folder / "masks.safetensors"), load_file(whole / "masks.safetensors"))
    assert read_rows(run_folder / "predictions.csv") == read_rows(whole / "predictions.csv")
