"""What a released version stored opens whole. The samples lie in `released`, beside VITLAB_DATA."""

import json
import shutil

import pytest
import torch

import vitlab
from tests.e2e.commands import read_result, read_rows, run_here
from vitlab.calibration.mask_files import load_masks
from vitlab.config.ranking import ProxyConfig
from vitlab.tasks.search.latency_table import LatencyTable
from vitlab.training.recipe import Recipe

RELEASE = "../released/145ad1b"
SAMPLES = ("calibrate", "export", "proxy", "search", "search_stopped", "train", "train_stopped")


@pytest.fixture
def released(data_file, tmp_path):
    """A copy of the samples, since a continued run writes into its folder."""
    shutil.copytree(data_file(RELEASE), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (tmp_path, *filter(lambda path: path.is_dir(), tmp_path.rglob("*"))):
        folder.chmod(0o755)
    return tmp_path


def commands(released):
    return dict(line.split(": ") for line in (released / "commands.txt").read_text().splitlines())


def repeat(released, name):
    return run_here(*commands(released)[name].split(), f"hydra.run.dir={name}", cwd=released).succeeded()


def metrics_of(released, *keys):
    shutil.rmtree(released / "new", ignore_errors=True)
    run_here(*keys, "logger=none", "hydra.run.dir=new", cwd=released).succeeded()
    return read_result(released / "new")["metrics"]


def top1(released, model):
    return metrics_of(released, "+experiment=evaluate", "dataset=shapes", f"checkpoint={model}")["top1"]


def test_every_sample_is_tested_here(released):
    assert sorted(commands(released)) == sorted(path.name for path in released.glob("*/")) == list(SAMPLES)


@pytest.mark.parametrize("model", ["train/model.ckpt", "export", "export/model.safetensors"])
def test_a_trained_or_exported_model_has_its_accuracy(released, model):
    assert top1(released, model) == read_result(released / "train")["metrics"]["top1"]


def test_the_onnx_export_is_the_trained_model(released):
    session = pytest.importorskip("onnxruntime").InferenceSession(released / "export/model.onnx")
    images = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    (logits,) = session.run(None, {session.get_inputs()[0].name: images.numpy()})
    expected = vitlab.load(released / "train/model.ckpt")(images)
    torch.testing.assert_close(torch.from_numpy(logits), expected, atol=1e-4, rtol=0)


def test_each_calibrated_model_has_its_accuracy_and_the_masks_open(released):
    stored = read_result(released / "calibrate")["metrics"]
    arms = {name: name for name in ("baseline", "token", "dim", "all")}
    for folder, name in (arms | {"control_1": "token_control", "control_2": "all_control"}).items():
        assert top1(released, f"calibrate/arms/{folder}/model.ckpt") == stored[f"top1/{name}"], folder
    assert top1(released, "calibrate/model.ckpt") == stored["top1/all"]
    assert [load_masks(path).masks.shape for path in released.rglob("masks.safetensors")] == [(6, 64)] * 3


@pytest.mark.parametrize("name", ["train", "search", "calibrate"])
def test_a_finished_run_is_reprinted_and_its_steps_give_its_result_again(released, name, monkeypatch):
    # The stored table stands in for timing the winner, which a busy machine could push over its limit.
    monkeypatch.setattr(LatencyTable, "measure", lambda table, arch: table.predict(arch))
    stored = read_result(released / name)["metrics"]
    assert "already finished" in repeat(released, name)
    (released / name / "result.json").unlink()
    assert "Epoch 1 of" not in repeat(released, name)
    again = read_result(released / name)["metrics"]
    figures = [key for key in stored if key.startswith(("top1", "score", "params", "evaluations"))]
    assert figures and [again[key] for key in figures] == [stored[key] for key in figures]


def test_a_stopped_training_continues(released):
    before = torch.load(released / "train_stopped/resume.ckpt")["history"]
    assert f"Continuing after epoch {len(before)} of 6" in repeat(released, "train_stopped")
    history = read_rows(released / "train_stopped/history.csv")
    assert read_result(released / "train_stopped")["resumed"] and len(history) == 6
    assert [float(row["loss"]) for row in history[: len(before)]] == pytest.approx(
        [row["loss"] for row in before]
    )
    # The optimiser and the schedule go on where they were.
    metrics_of(released, *commands(released)["train_stopped"].split())
    for column in ("lr", "loss"):
        undisturbed = [float(row[column]) for row in read_rows(released / "new/history.csv")]
        assert [float(row[column]) for row in history] == pytest.approx(undisturbed, rel=1e-2)


def test_keys_that_a_released_run_lacks_mean_what_it_did():
    assert (Recipe().keep, ProxyConfig.model_fields["precision"].default) == ("last", "32-true")


def test_a_stopped_search_continues(released):
    def trials():
        return json.loads((released / "search_stopped/search.json").read_text())["state"]["trials"]

    before = trials()
    repeat(released, "search_stopped")
    result = read_result(released / "search_stopped")
    assert result["resumed"] and len(before) < result["metrics"]["evaluations"] == 1500
    assert trials()[: len(before)] == before


def test_tables_and_the_best_architecture_are_read(released):
    stored = {name: read_result(released / name)["metrics"] for name in ("proxy", "search")}
    assert "already finished" in repeat(released, "proxy")
    ranked = metrics_of(
        released, "+experiment=proxy_micro", "benchmark=file", "benchmark.path=proxy/scores.csv"
    )
    assert (ranked["n"], ranked["spearman"]) == (30, pytest.approx(stored["proxy"]["spearman"]))
    best = metrics_of(released, "+experiment=inspect", "arch=search/best_arch.yaml")
    assert (best["params"], best["flops"]) == (stored["search"]["params"], stored["search"]["flops"])
    assert (
        metrics_of(released, "proxy=params", "arch=search/history.csv")["n"]
        == stored["search"]["evaluations"]
    )
