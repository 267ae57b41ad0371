"""Every recipe runs a few steps. The full-size ones keep their image size and a published network."""

from dataclasses import replace

import pytest
import torch

from tests.e2e.commands import ROOT, read_result, run_here
from tests.e2e.training_runs import STUDENT, on_pictures
from vitlab.benchmarks.space_files import load_space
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
# The experiment, its model and the image size.
CASES = {
    "retrain_tiny": ("retrain", [TINY], 224),
    "retrain_small": ("retrain", [f"arch={smallest('autoformer_small').text}"], 224),
    "retrain_base": ("retrain", [f"arch={smallest('autoformer_base').text}"], 224),
    "retrain_pit": ("retrain", [f"arch={smallest('pit').text}"], 224),
    "supernet": ("supernet_train", [], 224),
    "transfer_cifar10": ("transfer", [START], 384),
    "transfer_cifar100": ("transfer", [START], 384),
    "vitbench": ("retrain", [TINY], 224),
    "distill": ("distill", [TINY, TEACHER], 224),
    "distill_logits": ("distill", [TINY, TEACHER], 224),
    "retrain_cpu": ("retrain", ["backbone.name=test_vit", "backbone.pretrained=false"], 32),
    "supernet_cpu": ("supernet_train", ["supernet=micro"], 32),
    "transfer_cpu": ("transfer", [START], 48),
    "vitbench_cpu": ("retrain", [f"arch={STUDENT}"], 16),
    "distill_cpu": ("distill", [f"arch={STUDENT}", TEACHER], 16),
    "distill_logits_cpu": ("distill", [f"arch={STUDENT}", TEACHER], 16),
}
# The calibration recipes run in test_calibrate.py, and that of tailoring in test_tailor.py.
RECIPES = {path.stem for path in ROOT.glob("conf/recipe/*") if not path.stem.startswith("calibrate")} - {
    "none",
    "tailor",
}
MODELS = {
    START: ModelSpec.of_arch(smallest("autoformer_tiny")),
    TEACHER: ModelSpec(timm_name="test_resnet", num_classes=2, preprocessing=Preprocessing(32)),
}


@pytest.mark.parametrize("recipe", sorted(RECIPES))
def test_a_few_steps(tmp_path, recipe):
    experiment, model, size = CASES[recipe]
    for key in MODELS.keys() & model:
        save_checkpoint(tmp_path / key.partition("=")[2], from_spec(replace(MODELS[key], trained=True)))
    command = (f"+experiment={experiment}", f"recipe={recipe}", *model)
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
