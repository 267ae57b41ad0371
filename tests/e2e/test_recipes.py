"""Every recipe runs a few steps. The full-size ones keep their image size and a published network."""

from dataclasses import replace

import pytest
import torch
import yaml

from tests.e2e.commands import ROOT, read_result, run_here
from tests.e2e.training_runs import STUDENT, on_pictures
from vitlab.benchmarks.space_files import load_space
from vitlab.config.training import RecipeConfig
from vitlab.models.checkpoints import load_checkpoint, save_checkpoint
from vitlab.models.classifier import from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing


def smallest(space):
    return next(load_space(space).extremes())


TINY, TEACHER, START = (
    f"arch={smallest('autoformer_tiny').text}",
    "checkpoint=cnn.ckpt",
    "checkpoint=vit.ckpt",
)
# The experiment and its model, then the image size, the epochs and the peak learning rate.
CASES = {
    "retrain_tiny": ("retrain", [TINY], 224, 500, 1e-3),
    "retrain_small": ("retrain", [f"arch={smallest('autoformer_small').text}"], 224, 500, 5e-4),
    "retrain_base": ("retrain", [f"arch={smallest('autoformer_base').text}"], 224, 500, 2.5e-4),
    "retrain_pit": ("retrain", [f"arch={smallest('pit').text}"], 224, 500, 2.5e-4),
    "supernet": ("supernet_train", [], 224, 500, 1e-3),
    "transfer_cifar10": ("transfer", [START], 384, 385, 5e-4),
    "transfer_cifar100": ("transfer", [START], 384, 500, 5e-4),
    "vitbench": ("retrain", [TINY], 224, 300, 5e-4),
    "distill": ("distill", [TINY, TEACHER], 224, 300, 5e-4),
    "retrain_cpu": ("retrain", [TINY], 32, 15, 2e-3),
    "supernet_cpu": ("supernet_train", ["supernet=micro"], 32, 60, 2e-3),
    "transfer_cpu": ("transfer", [START], 48, 5, 1e-3),
    "vitbench_cpu": ("retrain", [f"arch={STUDENT}"], 32, 15, 2e-3),
    "distill_cpu": ("distill", [f"arch={STUDENT}", TEACHER], 32, 15, 2e-3),
}
# The calibration recipes run in test_calibrate.py.
RECIPES = {path.stem for path in ROOT.glob("conf/recipe/*") if not path.stem.startswith("calibrate")} - {
    "none"
}
# Batch, warm-up epochs, the rates at the start and the end, and whether images are mixed and repeated.
PUBLISHED = {
    "retrain_tiny": (1024, 20, 1e-6, 1e-5, True),
    "retrain_small": (512, 20, 1e-6, 1e-5, True),
    "retrain_base": (256, 20, 1e-6, 1e-5, True),
    "retrain_pit": (256, 20, 1e-6, 1e-5, True),
    "supernet": (1024, 20, 1e-6, 1e-5, True),
    "transfer_cifar10": (64, 50, 1e-6, 1e-5, True),
    "transfer_cifar100": (32, 50, 1e-6, 1e-5, True),
    "vitbench": (128, 20, 5e-7, 5e-6, False),
    "distill": (128, 20, 5e-7, 5e-6, False),
}
MODELS = {
    START: ModelSpec.of_arch(smallest("autoformer_tiny")),
    TEACHER: ModelSpec(timm_name="test_resnet", num_classes=2, preprocessing=Preprocessing(32)),
}


@pytest.mark.parametrize("recipe", sorted(RECIPES))
def test_a_few_steps(tmp_path, recipe):
    experiment, model, size, epochs, lr = CASES[recipe]
    for key in MODELS.keys() & model:
        save_checkpoint(tmp_path / key.partition("=")[2], from_spec(replace(MODELS[key], trained=True)))
    command = (f"+experiment={experiment}", f"recipe={recipe}", *model)
    composed = yaml.safe_load(run_here(*command, "--cfg", "job", cwd=tmp_path).succeeded())
    settings = RecipeConfig(**composed["recipe"])
    assert (settings.name, settings.epochs, settings.peak_lr) == (recipe, epochs, pytest.approx(lr))
    if not recipe.endswith("_cpu"):
        *schedule, mixes = PUBLISHED[recipe]
        assert [settings.batch_size, settings.warmup_epochs, settings.warmup_lr, settings.min_lr] == schedule
        mixing = (settings.mixup, settings.cutmix, settings.label_smoothing, settings.repeats)
        assert mixing == ((0.8, 1, 0.1, 3) if mixes else (0, 0, 0, 1))

    pictures = on_pictures(tmp_path, {"train/a": 2, "train/b": 2, "test/a": 1})
    short = ("recipe.epochs=1", "dataset.val_fraction=0", "recipe.batch_size=2", "hydra.run.dir=run")
    run_here(*command, *pictures, *short, cwd=tmp_path).succeeded()
    folder = tmp_path / "run"
    assert torch.load(folder / "resume.ckpt", weights_only=True, mmap=True)["global_step"] == 2
    spec = load_checkpoint(folder).spec
    assert (spec.preprocessing.img_size, spec.trained) == (size, True)
    assert spec.is_supernet == (experiment == "supernet_train")
    assert read_result(folder)["metrics"]["n"] == 1
    for checkpoint in tmp_path.rglob("*.ckpt"):
        checkpoint.unlink()  # pytest keeps its folders, and Base's take 700 MB
