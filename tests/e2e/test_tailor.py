"""Whole tailoring runs, on miniature backbones."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from tests.e2e.commands import read_result, read_rows, run, run_here, started, wait_until
from tests.e2e.training_runs import assert_identical, weights
from tests.pretrained.backbones import save_backbone
from vitlab import load
from vitlab.errors import VitlabError
from vitlab.models import backbones
from vitlab.models.latency import Stopwatch
from vitlab.tasks.tailor import rivals
from vitlab.tasks.tailor.timing import Timer, first_timings

SMALL = (
    "search.evaluations=12",
    "search.population=8",
    "tailor.shortlist=3",
    "tailor.epochs=2",
    "supernet.min_size=16",
)
TAILOR = (
    "+experiment=tailor",
    "dataset.root=photos",
    "supernet.backbones=[one.ckpt,two.ckpt]",
    *SMALL,
    "logger=none",
)
IN_TORCH = (*TAILOR, "tailor.runtime=torch", "search.max_flops=0.6M")


def write_photos(root, counts):
    """A class shows as the colour that is brightest."""
    random = np.random.default_rng(0)
    for folder, count in counts.items():
        (root / "photos" / folder).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 150, (36, 40, 3)) + 100 * np.eye(3)["abc".index(folder[-1])]
            Image.fromarray(pixels.astype(np.uint8)).save(root / "photos" / folder / f"{number}.png")


@pytest.fixture
def folder(tmp_path):
    save_backbone(tmp_path / "one.ckpt")
    save_backbone(tmp_path / "two.ckpt", "vit_small_patch14_reg4_dinov2", seed=1, embed_dim=48)
    return tmp_path


@pytest.fixture
def photos(folder):
    write_photos(
        folder, {f"{split}/{name}": n for split, n in (("train", 10), ("test", 4)) for name in "abc"}
    )
    return folder


def tailored(folder, name, *command):
    run_here(*command, f"hydra.run.dir={name}", cwd=folder).succeeded()
    return read_result(folder / name)


def test_one_folder_holds_the_model_and_the_evidence(photos, monkeypatch):
    untrained = lambda name, seed: backbones.from_backbone("test_resnet", seed=seed, pretrained=False)  # noqa: E731
    monkeypatch.setattr(rivals, "from_backbone", untrained)
    result = tailored(
        photos, "run", *TAILOR, "search.max_flops=8M", "tailor.controls=true", "tailor.distill=true"
    )
    metrics, rows = result["metrics"], read_rows(photos / "run/candidates.csv")
    assert (metrics["n"], metrics["top1"]) == (12, 100) and metrics["latency_ms"] > 0
    assert {"top1/timm", "top1/hand_pick", "top1/cnn", "gain_low/timm"} <= metrics.keys()
    assert len(rows) == 12 and max(int(row["macs"]) for row in rows) <= 8e6
    assert sorted(row["stage"] for row in rows if row["stage"] != "search") == ["final", "trial", "trial"]
    assert result["details"]["teacher"] and {"front.png", "confusion.png"} <= {
        p.name for p in (photos / "run").iterdir()
    }

    for backbone in ("one.ckpt", "two.ckpt"):
        (photos / backbone).unlink()
    network = load(photos / "run/model.safetensors")
    assert sum(parameter.numel() for parameter in network.parameters()) == metrics["params"]
    assert network.spec.temperature < 1  # smoothed labels leave a model that is always right too unsure
    images = torch.randn(7, 3, *[network.spec.preprocessing.img_size] * 2)
    (logits,) = onnxruntime.InferenceSession(photos / "run/model.onnx").run(None, {"images": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), load(photos / "run")(images), atol=1e-3, rtol=1e-3)
    again = tailored(
        photos, "again", "+experiment=evaluate", "checkpoint=run", "dataset.root=photos", "logger=none"
    )
    assert again["metrics"]["top1"] == metrics["top1"]


def test_only_the_named_rivals_are_trained(photos):
    keys = "search.max_flops=8M", "tailor.shortlist=1", "tailor.distill=false", "tailor.controls=timm"
    metrics = tailored(photos, "run", *IN_TORCH[:-1], *keys)["metrics"]
    assert [key for key in metrics if key.startswith("gain/")] == ["gain/timm"]
    assert [step.name for step in photos.glob("run/steps/rival-*") if step.name != "rival-sizes"] == [
        "rival-timm"
    ]


def test_rivals_are_fair_whatever_the_backbones_names_and_the_recipe(photos):
    for place, name in (("narrow", "one.ckpt"), ("wide", "two.ckpt")):
        (photos / place).mkdir()
        (photos / name).rename(photos / place / "model.ckpt")
    keys = "supernet.backbones=[narrow/model.ckpt,wide/model.ckpt]", "tailor.controls=[timm,hand_pick]"
    keys += "search.max_flops=1.2M", "tailor.shortlist=1", "tailor.distill=false", "recipe.tune=norm"
    tailored(photos, "run", *TAILOR[:2], *TAILOR[3:], "tailor.runtime=torch", *keys)
    timm, *picks = (
        load(photos / f"run/steps/rival-{name}/model.ckpt") for name in ("timm", "whole0", "whole1")
    )
    for arch in (network.spec.arch for network in (timm, *picks)):
        larger = arch.at_size(arch.geometry.img_size + arch.geometry.patch_size)
        assert arch.macs <= 1.2e6 < larger.macs
    assert not torch.equal(timm.blocks[0].qkv.weight, picks[0].blocks[0].qkv.weight)


def test_test_labels_change_no_weight_and_a_killed_run_ends_alike(photos):
    first = tailored(photos, "first", *IN_TORCH)
    for old, new in ("ax", "ba", "xb"):
        (photos / "photos/test" / old).rename(photos / "photos/test" / new)
    with started(*IN_TORCH, "hydra.run.dir=second", cwd=photos) as process:
        wait_until(lambda: any((photos / "second/steps").glob("trial1-*/tuned.json")), process)
    second = tailored(photos, "second", *IN_TORCH)
    assert_identical(weights(photos / "first/model.ckpt"), weights(photos / "second/model.ckpt"))
    assert second["resumed"] and second["metrics"]["top1"] < first["metrics"]["top1"]
    assert (photos / "second/mistakes.png").is_file() and not list(
        (photos / "second/steps").glob("pictures*")
    )


def test_a_calibrated_winner_is_the_best_on_validation_images(photos):
    command = *IN_TORCH, "tailor.shortlist=1", "tailor.distill=false", "tailor.calibrate=true"
    result = tailored(photos, "run", *command, "recipe.tune=lora", "dataset.val_fraction=0.4")
    scores = {
        path.parent: json.loads(path.read_text())["top1"]
        for path in photos.glob("run/steps/calibration-*/arms/*/predictions-*.json")
    }
    assert {"baseline", "control_1", "dim"} <= {arm.name for arm in scores}
    shipped = weights(photos / "run/model.ckpt")["head.weight"]
    (arm,) = (arm for arm in scores if torch.equal(weights(arm / "model.ckpt")["head.weight"], shipped))
    assert scores[arm] == max(scores.values()) == pytest.approx(result["metrics"]["val_top1"])
    assert any(note.startswith("Calibration. Shipped:") for note in result["notes"])
    run_here(*command, "dataset.val_fraction=0", cwd=photos).refused("tailor.calibrate", "validation")
    run_here(*command, "tailor.controls=true", cwd=photos).refused("choose one of them")
    later = "checkpoint=run/model.ckpt", "dataset.root=photos"
    run_here("+experiment=calibrate_small", *later, cwd=photos).refused("calibration=dim")
    run_here("+experiment=diagnose", *later, cwd=photos).refused("cannot be diagnosed")


def test_two_processes_search_the_same_candidates(photos):
    tailored(photos, "one", *IN_TORCH)
    run(*IN_TORCH, "trainer.devices=2", "hydra.run.dir=two", cwd=photos).succeeded()
    one, two = (
        {row["arch"] for row in read_rows(photos / name / "candidates.csv")} for name in ("one", "two")
    )
    assert one == two and read_result(photos / "two")["metrics"]["n"] == 12


@pytest.mark.parametrize(("counts", "split"), [({"a": 5, "b": 5}, "val"), ({"a": 60, "b": 3}, "test")])
def test_few_or_unbalanced_images_without_splits(folder, counts, split):
    write_photos(folder, counts)
    result = tailored(folder, "run", *IN_TORCH)
    assert (result["details"]["split"], result["metrics"]["balanced_accuracy"]) == (split, 100)
    assert ("also chose the model" in " ".join(result["conclusions"])) == (split == "val")


def test_a_winner_that_measures_over_the_limit_is_passed_over(photos, monkeypatch):
    finals = iter([11, 9])
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1 + arch.macs / 1e5)
    monkeypatch.setattr(Timer, "of_network", lambda *_: next(finals))
    result = tailored(photos, "run", *TAILOR, "tailor.runtime=torch", "search.max_latency_ms=10")
    timed = {
        row["arch"]: float(row["latency_ms"])
        for row in read_rows(photos / "run/candidates.csv")
        if row["stage"] == "final"
    }
    assert sorted(timed.values()) == [9, 11] and result["metrics"]["latency_ms"] == 9
    assert timed[load(photos / "run").spec.arch.text] == 9


@pytest.mark.parametrize(("misses", "most"), [(1, 8), (2, 6)])
def test_a_faster_candidate_steps_in_when_no_finalist_keeps_the_limit(photos, monkeypatch, misses, most):
    finals = iter([11] * misses + [9])
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1 + arch.macs / 1e5)
    monkeypatch.setattr(Timer, "of_network", lambda *_: next(finals))
    keys = "tailor.runtime=torch", "search.max_latency_ms=10", "tailor.shortlist=1"
    metrics = tailored(photos, "run", *TAILOR, *keys)["metrics"]
    assert metrics["latency_ms"] == 9 and 1 + metrics["macs"] / 1e5 <= most


def test_no_model_is_returned_when_every_timing_is_over_the_limit(photos, monkeypatch):
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1 + arch.macs / 1e5)
    monkeypatch.setattr(Timer, "of_network", lambda *_: 11)
    keys = "tailor.runtime=torch", "search.max_latency_ms=10", "tailor.epochs=0", "hydra.run.dir=run"
    run_here(*TAILOR, *keys, cwd=photos).refused("no finalist kept max_latency_ms=10")
    assert not (photos / "run/model.ckpt").exists()


def test_a_continued_run_keeps_its_winner_and_drops_a_stale_int8_file(photos, monkeypatch):
    def stop(*_):
        raise VitlabError("stopped")

    command = *TAILOR, "search.max_latency_ms=10", "tailor.epochs=1", "tailor.distill=false"
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1 + arch.macs / 1e5)
    with monkeypatch.context() as first:
        timings = iter([11, 9, 1])
        first.setattr(Timer, "of_network", lambda *_: next(timings))
        first.setattr("vitlab.tasks.tailor.delivery.INT8_LOSS", 100)
        first.setattr("vitlab.tasks.tailor.task.tailoring_report", stop)
        run_here(*command, "hydra.run.dir=run", cwd=photos).refused("stopped")
    assert (photos / "run/model.int8.onnx").is_file()
    winner = load(photos / "run/model.ckpt").spec.arch
    monkeypatch.setattr(Timer, "of_network", lambda *_: 20)
    result = tailored(photos, "run", *command)
    assert (result["details"]["model"], result["metrics"]["latency_ms"]) == (winner.text, 9)
    assert not (photos / "run/model.int8.onnx").exists()


def test_a_point_of_the_front_that_measures_over_the_limit_is_not_delivered(photos, monkeypatch):
    finals = iter([11, 9])
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1 + arch.macs / 1e5)
    monkeypatch.setattr(Timer, "of_network", lambda *_: next(finals))
    keys = "tailor.runtime=torch", "search=pareto", "search.max_latency_ms=10", "tailor.epochs=1"
    tailored(photos, "run", *TAILOR, *keys)
    tuned = [row for row in read_rows(photos / "run/candidates.csv") if row["stage"] == "final"]
    within = {row["macs"] for row in tuned if float(row["latency_ms"]) <= 10}
    assert {path.name for path in (photos / "run/front").iterdir()} == within and len(within) < len(tuned)


def test_where_every_prediction_is_too_low_the_best_is_shrunk(photos, monkeypatch):
    def too_low(*arguments):  # of networks outside the space, so that none is a candidate
        return {replace(arch, pooling="mean"): ms / 1.5 for arch, ms in first_timings(*arguments).items()}

    monkeypatch.setattr("vitlab.tasks.tailor.plan.first_timings", too_low)
    monkeypatch.setattr(Timer, "of_arch", lambda self, arch: 1.5 * arch.macs / 1e5)
    monkeypatch.setattr(Timer, "of_network", lambda *_: 1)
    command = (
        *TAILOR,
        "tailor.runtime=torch",
        "search.max_latency_ms=8",
        "tailor.epochs=0",
        "tailor.shortlist=1",
    )
    assert 2e5 < tailored(photos, "run", *command)["metrics"]["macs"] <= 8e5 / 1.5


def test_without_a_budget_the_front_is_returned(photos):
    tailored(photos, "run", *TAILOR, "tailor.runtime=torch", "tailor.epochs=1")
    front = {
        int(row["macs"]) for row in read_rows(photos / "run/candidates.csv") if row["on_front"] == "True"
    }
    tuned = {load(path).spec.arch.macs for path in (photos / "run/front").iterdir()}
    assert len(tuned) > 1 and tuned <= front


def test_a_short_time_ends_with_a_ridge_head(photos):
    result = tailored(photos, "run", *IN_TORCH, "tailor.minutes=0.01", "tailor.controls=timm")
    assert result["metrics"]["top1"] == 100 and "and not the rivals'" in " ".join(result["conclusions"])
    assert "tailor.minutes shortened the fine-tuning" in " ".join(result["notes"])


def test_the_backbones_own_head_is_kept_without_labels(photos):
    for path in list((photos / "photos").rglob("*.png")):
        path.rename(photos / "photos" / "-".join(path.parts[-3:]))
    for split in ("train", "test"):
        shutil.rmtree(photos / "photos" / split)
    result = tailored(photos, "run", *IN_TORCH, "tailor.epochs=0", "supernet.backbones=[one.ckpt]")
    assert result["metrics"]["top1"] is None and result["metrics"]["macs"] <= 0.6e6
    assert_identical(*(weights(photos / name)["head.weight"] for name in ("one.ckpt", "run/model.ckpt")))


@pytest.mark.parametrize(
    "keys", [["proxy=entropy"], ["supernet.heads=[0.5]", "supernet.mlp=[0.5]", "supernet.skips=1"]]
)
def test_a_label_free_proxy_and_the_further_axes_search_too(photos, keys):
    assert (
        tailored(photos, "run", *IN_TORCH, "tailor.epochs=1", "tailor.shortlist=1", *keys)["metrics"]["top1"]
        == 100
    )


def test_the_probe_ranks_a_sample_of_the_space(photos):
    command = (
        "+experiment=proxy_micro",
        "benchmark=none",
        "benchmark.limit=6",
        "supernet=pretrained",
        "proxy=probe",
    )
    result = tailored(photos, "run", *command, *TAILOR[1:3], "dataset=folder", "logger=none")
    assert (
        result["metrics"]["n"] == 6
        and min(float(row["score"]) for row in read_rows(photos / "run/scores.csv")) > 0.5
    )
    assert all(":c3:of:" in row["arch"] for row in read_rows(photos / "run/scores.csv"))


def test_the_search_task_costs_the_data_sets_head_and_times_few_networks(photos, monkeypatch):
    timed = []

    def time_networks(self, archs):
        timed.extend(archs)
        return [1 + arch.macs / 1e5 for arch in archs]

    monkeypatch.setattr(Stopwatch, "time_networks", time_networks)
    command = "task=search", "supernet=pretrained", "proxy=probe", "dataset=folder", *TAILOR[1:3], *SMALL[:2]
    tailored(photos, "run", *command, "search.max_latency_ms=8", "search.max_params=60000", "logger=none")
    assert len(timed) <= 30 and {arch.geometry.num_classes for arch in timed} == {3}
    assert timed[-1].text in (photos / "run/best_arch.yaml").read_text() and timed[-1].macs <= 7e5


def test_a_diverged_run_advises_only_keys_that_tailoring_takes(photos):
    outcome = run_here(*IN_TORCH, "recipe.lr=1e9", "tailor.shortlist=1", cwd=photos)
    outcome.refused("try a lower recipe.lr or trainer.precision")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["search.max_flops=1000"], ["no architecture meets max_flops=1,000", "reaches flops from"]),
        (["search.max_latency_ms=1e-6"], ["no architecture meets max_latency_ms", "the smallest"]),
        (["supernet.backbones=[one.ckpt,./absent]"], ["supernet.backbones", "absent"]),
        (["supernet.backbones=[resnet18]"], ["resnet18 cannot be tailored"]),
        (["tailor.controls=true", "tailor.epochs=0"], ["tailor.controls"]),
        (["tailor.controls=[timm,vgg]"], ["tailor.controls", "hand_pick"]),
        (["proxy=entropy", "supernet.mlp=[0.5,1]"], ["proxy=entropy", "supernet.mlp"]),
        (["supernet.max_size=8"], ["min_size=16 is above max_size=8"]),
        (["recipe.epochs=3"], ["recipe.epochs"]),
        (["search=exact"], ["search=exact cannot tailor"]),
    ],
)
def test_bad_input_is_refused_before_any_work(photos, keys, words):
    run_here(*IN_TORCH, *keys, "hydra.run.dir=run", cwd=photos).refused(*words)
    assert not (photos / "run").exists()
