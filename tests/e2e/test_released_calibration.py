"""A calibration that the first release stored: its arms' records, masks and models open whole."""

import json
import shutil

import pytest

from tests.e2e.commands import read_result, read_rows, run_here

COMMAND = (
    *("+experiment=calibrate_demo", "recipe.steps_per_epoch=10", "calibration.baseline.epochs=2"),
    *("logger=none", "hydra.run.dir=calibrate"),
)


@pytest.fixture
def stored(tmp_path, data_file):
    folder = shutil.copytree(data_file("../released/145ad1b/calibrate"), tmp_path / "calibrate")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    return folder


def test_it_continues_from_its_arms_without_training(stored):
    before, predictions = read_result(stored)["metrics"], read_rows(stored / "predictions.csv")
    (stored / "result.json").unlink()
    said = run_here(*COMMAND, cwd=stored.parent).succeeded()
    result = read_result(stored)
    assert result["resumed"] and "Training " not in said
    assert {name: result["metrics"][name] for name in before} == pytest.approx(before)
    assert read_rows(stored / "predictions.csv") == predictions


def test_a_damaged_record_names_its_file(stored):
    (stored / "result.json").unlink()
    (stored / "arms/token/history.json").write_text(json.dumps({"format": 1}))
    run_here(*COMMAND, cwd=stored.parent).refused("token/history.json", "delete it")


def test_a_diagnosis_takes_its_predictions(stored):
    keys = "diagnose.images=12", "diagnose.train_images=3", "diagnose.layers=[3]", "logger=none"
    command = "+experiment=diagnose", "checkpoint=calibrate", *keys, "hydra.run.dir=diagnosis"
    run_here(*command, cwd=stored.parent).succeeded()
    found, before = (read_result(folder)["metrics"] for folder in (stored.parent / "diagnosis", stored))
    assert found["n"] == before["n"]
    assert [found["top1/before"], found["top1/after"]] == pytest.approx(
        [before["top1/baseline"], before["top1"]]
    )
