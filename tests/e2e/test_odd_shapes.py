"""A non-square, grey model with one logit through each task, and the temperature that training fits."""

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from tests.e2e.commands import read_result, read_rows, run_here
from tests.e2e.training_runs import STUDENT, assert_identical, weights
from tests.pretrained.backbones import save_backbone
from vitlab.calibration.mask_files import load_masks
from vitlab.models.checkpoints import load_checkpoint

ODD = {"img_size": [32, 16], "in_chans": 1, "logits": 1, "classes": ("dark", "light")}
QUIET = ("dataset=folder", "dataset.root=photos", "trainer.accelerator=cpu", "logger=none")
SHORT = ("recipe.epochs=3", "recipe.batch_size=8")
TRANSFER = ("+experiment=transfer", "recipe=transfer_cpu", "checkpoint=odd.ckpt", *SHORT)


def write_photos(root):
    """Tall pictures of two overlapping brightnesses, so that some answers are wrong."""
    random = np.random.default_rng(0)
    for split, count in (("train", 16), ("val", 8), ("test", 10)):
        for name, level in (("dark", 90), ("light", 160)):
            (folder := root / "photos" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.normal(random.normal(level, 35, 3), 10, (32, 16, 3)).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")


def ran(root, name, *command):
    run_here(*command, *QUIET, f"hydra.run.dir={name}", cwd=root).succeeded()
    return read_result(root / name)["metrics"]


@torch.no_grad()
def logits_and_signs(model, folder):
    """The lone logit of each picture, by plain Pillow and NumPy, and 1 for light or -1 for dark."""
    paths, steps = sorted(folder.glob("*/*.png")), model.spec.preprocessing
    pixels = np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])[:, None] / 255
    logits = model.network(torch.tensor((pixels - steps.mean[0]) / steps.std[0]).float())
    assert logits.shape == (len(paths), 1)
    return logits[:, 0].double().numpy(), np.array([1 if "light" in path.parts else -1 for path in paths])


def expected_figures(model, folder):
    logits, signs = logits_and_signs(model, folder)
    is_right, figures = logits * signs > 0, {}
    for name, temperature in (("ece", model.spec.temperature), ("ece_unscaled", 1)):
        confidences = expit(np.abs(logits) / temperature)
        gaps = np.bincount(np.minimum(15 * confidences, 14).astype(int), confidences - is_right)
        figures[name] = 100 * np.abs(gaps).sum() / len(logits)
    return figures | {"top1": 100 * is_right.mean(), "temperature": model.spec.temperature}


def assert_fitted_on_validation(model, root):
    logits, signs = logits_and_signs(model, root / "photos/val")
    margins, sure = logits * signs, 17 / 18

    def loss(scale):
        return -(sure * log_expit(scale * margins) + (1 - sure) * log_expit(-scale * margins)).mean()

    best = minimize_scalar(loss, bounds=(0.01, 100), method="bounded")
    assert model.spec.temperature == pytest.approx(1 / best.x, rel=0.01)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("odd")
    write_photos(root)
    save_backbone(root / "odd.ckpt", **ODD)
    ran(root, "trained", *TRANSFER, "recipe.pretrained_lr_scale=1")
    return root


def test_training_keeps_the_shape_and_fits_a_temperature(root):
    model, metrics = load_checkpoint(root / "trained"), read_result(root / "trained")["metrics"]
    assert (model.spec.preprocessing.input_shape, model.spec.num_classes) == ((1, 32, 16), 1)
    assert metrics["top1"] >= 75
    assert_fitted_on_validation(model, root)
    expected = expected_figures(model, root / "photos/test")
    for found in (metrics, ran(root, "evaluated", "+experiment=evaluate", "checkpoint=trained")):
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_test_labels_do_not_reach_the_temperature(root, tmp_path):
    write_photos(tmp_path)
    save_backbone(tmp_path / "odd.ckpt", **ODD)
    for old, new in (("dark", "swap"), ("light", "dark"), ("swap", "light")):
        (tmp_path / "photos/test" / old).rename(tmp_path / "photos/test" / new)
    metrics = ran(tmp_path, "run", *TRANSFER, "recipe.pretrained_lr_scale=1")
    before = read_result(root / "trained")["metrics"]
    assert (metrics["temperature"], metrics["top1"]) == (before["temperature"], 100 - before["top1"])
    assert_identical(weights(tmp_path / "run/model.ckpt"), weights(root / "trained/model.ckpt"))


def test_without_validation_images_the_old_temperature_is_dropped(root, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/train").symlink_to(root / "photos/train")
    again = f"checkpoint={root / 'trained'}", "recipe.epochs=1", "dataset.val_fraction=0"
    ran(tmp_path, "run", *TRANSFER[:2], *again, "recipe.img_size=[16,32]")
    spec = load_checkpoint(tmp_path / "run").spec
    assert (spec.temperature, spec.preprocessing.input_shape) == (1, (1, 16, 32))


def test_calibration_and_diagnosis(root):
    feedback = (
        "calibration.token.first_layer=2",
        "calibration.token.count=2",
        "calibration.extras=[fold_back]",
        "calibration.ship=all",
    )
    lengths = "calibration.baseline.epochs=0", "recipe.epochs=1", "recipe.batch_size=8"
    metrics = ran(
        root, "calibrated", "+experiment=calibrate_small", "checkpoint=trained", *feedback, *lengths
    )
    model = load_checkpoint(root / "calibrated")
    assert model.spec.feedback is not None
    assert_fitted_on_validation(model, root)
    expected = expected_figures(model, root / "photos/test")
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert (
        load_masks(root / "calibrated/masks.safetensors").relevance.abs().sum(1).gt(0).tolist() == [True] * 2
    )
    diagnosed = ran(root, "diagnosed", "+experiment=diagnose", "checkpoint=calibrated")
    assert diagnosed["top1/after"] == metrics["top1"]


def test_it_teaches_a_square_rgb_student(root):
    command = "+experiment=distill", "recipe=distill_logits", f"arch={STUDENT}", "checkpoint=trained"
    metrics = ran(root, "student", *command, "recipe.epochs=1", "recipe.batch_size=8")
    spec = load_checkpoint(root / "student").spec
    assert (spec.preprocessing.input_shape, spec.num_classes) == ((3, 16, 16), 2)
    assert spec.temperature == metrics["temperature"] != 1


TAILOR = (
    *("+experiment=tailor", "search.evaluations=8", "search.population=4", "search.max_flops=0.4M"),
    *("tailor.shortlist=2", "supernet.min_size=24"),
)


def test_a_bare_checkpoint_is_exported_and_then_tailored(root):
    network = save_backbone(
        root / "unused.ckpt", "test_vit", **ODD, patch_size=16, embed_dim=64, depth=6, num_heads=2
    )
    torch.save(network.state_dict(), root / "bare.pt")
    run_here(*TAILOR, *QUIET, "supernet.backbones=[bare.pt]", cwd=root).refused("+experiment=export")
    keys = "backbone.name=test_vit", "backbone.img_size=[32,16]", "backbone.mean=0.5", "backbone.std=0.25"
    command = "+experiment=export", "checkpoint=bare.pt", *keys, "export.onnx=false", "logger=none"
    run_here(*command, "hydra.run.dir=described", cwd=root).succeeded()
    metrics = ran(
        root, "cut", *TAILOR, "supernet.backbones=[described]", "tailor.epochs=1", "search.max_flops=1M"
    )
    model = load_checkpoint(root / "cut")
    assert (model.spec.preprocessing.input_shape, model.spec.preprocessing.std) == ((1, 32, 16), (0.25,))
    graph = onnxruntime.InferenceSession(root / "cut/model.onnx")
    assert graph.get_inputs()[0].shape[1:] == [1, 32, 16]
    evaluated = ran(root, "cut_evaluated", "+experiment=evaluate", "checkpoint=cut")
    assert evaluated["top1"] == metrics["top1"] >= 70
    assert evaluated["ece"] == pytest.approx(metrics["ece"], abs=0.01)


@pytest.mark.parametrize("keys", [("tailor.epochs=0",), ("tailor.epochs=1", "proxy=entropy")])
def test_it_is_tailored_beside_a_square_rgb_backbone(root, keys):
    save_backbone(root / "square.ckpt", img_size=24)
    backbones = "supernet.backbones=[trained,square.ckpt]"
    metrics = ran(root, keys[0][-1], *TAILOR, backbones, "tailor.runtime=torch", *keys)
    assert metrics["top1"] >= 70
    lines = [row["arch"] for row in read_rows(root / keys[0][-1] / "candidates.csv")]
    assert any(line.endswith(":gelu+grey:a2x1:trained") for line in lines)
