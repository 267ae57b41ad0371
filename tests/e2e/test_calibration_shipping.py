"""Which model a calibration leaves as model.ckpt."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.calibration.networks import backbone
from tests.e2e.calibration_runs import small_calibration
from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import assert_identical, weights
from vitlab.models.checkpoints import save_checkpoint


@pytest.fixture
def perfect_baseline(tmp_path):
    """The arguments for a random network, on noise that is labelled by that network's own answers."""
    model, classes = backbone("plain"), tuple("abcd")
    pixels = np.random.default_rng(0).integers(256, size=(140, 32, 32, 3), dtype=np.uint8)
    steps, network = model.spec.preprocessing, model.network.eval()
    images = ((torch.from_numpy(pixels) / 255 - torch.tensor(steps.mean)) / torch.tensor(steps.std)).movedim(
        3, 1
    )
    with torch.no_grad():
        network.head.bias -= network(images).mean(0)
        labels = network(images).argmax(1).tolist()
    for number, label in enumerate(labels):
        folder = tmp_path / "noise" / ("train" if number < 40 else "val") / classes[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(folder / f"{number}.png")
    save_checkpoint(
        tmp_path / "start.ckpt", replace(model, spec=replace(model.spec, trained=True, classes=classes))
    )
    return (
        *("+experiment=calibrate_small", "checkpoint=start.ckpt", "dataset.root=noise", "logger=none"),
        *("calibration.baseline.epochs=0", "calibration.token.layers=[2]", "calibration.extras=[fold_back]"),
        *("recipe.epochs=1", "recipe.batch_size=8", "trainer.accelerator=cpu", "hydra.run.dir=run"),
    )


@pytest.mark.parametrize(("rate", "words"), [(1e-2, "and the best of the others"), (1e30, "diverged")])
def test_a_rate_that_ruins_every_arm_ships_the_baseline_and_says_why(tmp_path, perfect_baseline, rate, words):
    said = run_here(*perfect_baseline, f"recipe.lr={rate}", cwd=tmp_path).succeeded()
    result = read_result(tmp_path / "run")
    assert result["details"]["arm"] == "baseline" and result["metrics"]["top1/shipped"] == 100
    assert_identical(weights(tmp_path / "run/model.ckpt"), weights(tmp_path / "start.ckpt"))
    assert all(part in said for part in ("Shipped: Baseline", "too high: lower recipe.lr", words))


def test_a_forced_arm_ships_although_it_is_worse_unless_it_diverged(tmp_path, perfect_baseline):
    command = *perfect_baseline, "calibration=token", "calibration.extras=[]", "calibration.ship=token"
    run_here(*command, "recipe.lr=1e-2", cwd=tmp_path).succeeded()
    metrics = read_result(tmp_path / "run")["metrics"]
    assert metrics["top1/shipped"] == metrics["top1/token"] < 100 and metrics["inference_cost"] > 1
    run_here(*command, "recipe.lr=1e30", "hydra.run.dir=other", cwd=tmp_path).refused("+Token diverged")


def test_several_seeds_end_with_their_mean(tmp_path):
    keys = "calibration=dim", "calibration.extras=[]", "recipe.tune=norm", "seed=0,1", "hydra.sweep.dir=sweep"
    said = run_here("-m", *small_calibration(tmp_path), *keys, cwd=tmp_path).succeeded()
    each = [float(row["top1/shipped"]) for row in read_rows(tmp_path / "sweep/summary.csv")]
    (row,) = (row for row in read_rows(tmp_path / "sweep/seeds.csv") if row["metric"] == "top1/shipped")
    assert float(row["mean"]) == pytest.approx(sum(each) / 2) and "Means over the seeds" in said
