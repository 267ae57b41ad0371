import shutil
from dataclasses import replace

import pytest

from tests.data.pictures import write_tree
from tests.e2e.commands import read_result, read_rows, run, run_here
from tests.e2e.wandb_files import read_offline_run
from tests.models.classifiers import CLASSES, PIT, SUBNET, trained
from vitlab.calibration.mask_files import load_masks
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import adapt

DIAGNOSE = ("+experiment=diagnose", "trainer.accelerator=cpu", "logger=none", "hydra.run.dir=run")
SAMPLED = ("diagnose.images=11", "diagnose.layer_images=7", "diagnose.layers=[1,-2]", "evaluate.batch_size=4")
FIGURES = {
    *("per_class", "oracle_classes", "oracle_shares", "oracle_layers", "class_relevance"),
    *("image_relevance", "consistency", "similarity_last", "similarity_neighbours"),
}
SHAPES = ("bar", "cross", "disc", "ring", "square", "triangle")


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    """A finished calibration, with another seed and share than the defaults."""
    root = tmp_path_factory.mktemp("calibration")
    classes = ("$\\cat{$", "dog", "eel")
    write_tree(root / "photos", {f"{split}/{name}": 7 for split in ("train", "test") for name in classes})
    run_here(
        *("+experiment=calibrate_demo", "trainer.accelerator=cpu", "logger=none", "hydra.run.dir=2024"),
        *("dataset=folder", f"dataset.root={root / 'photos'}", "backbone.img_size=32", "seed=3"),
        *("calibration.extras=[]", "calibration.baseline.epochs=1", "calibration.dim.keep=0.25"),
        *("recipe.steps_per_epoch=2", "recipe.batch_size=8"),
        cwd=root,
    ).succeeded()
    return root / "2024"


@pytest.fixture(scope="module")
def diagnosis(calibration, tmp_path_factory):
    root = tmp_path_factory.mktemp("diagnosis")
    run_here(*DIAGNOSE, f"checkpoint={calibration}", *SAMPLED, cwd=root).succeeded()
    return root / "run"


def test_a_calibration_gives_its_models_images_seed_and_masks(calibration, diagnosis):
    result, theirs = read_result(diagnosis), read_result(calibration)["metrics"]
    metrics, details = result["metrics"], result["details"]
    assert (details["seed"], details["masks"]["keep"], details["layers"]) == (3, 0.25, [1, 5, 6])
    assert "seed (3)" in result["notes"][0]
    assert (metrics["top1/before"], metrics["top1/after"]) == (theirs["top1/baseline"], theirs["top1/all"])
    assert (metrics["n"], metrics["n/shares"], metrics["n/layers"]) == (21, 11, 7)
    assert {path.stem for path in diagnosis.glob("*.png")} == FIGURES
    assert (diagnosis / "report.html").read_text(encoding="utf-8").count("<img") == len(FIGURES)

    masks = load_masks(calibration / "arms/baseline/masks.safetensors")
    rows = [row for row in read_rows(diagnosis / "class_relevance.csv") if row["model"] == "before"]
    means = [float(row[f"d{dimension}"]) for row in rows for dimension in range(64)]
    assert means == pytest.approx(masks.relevance[masks.images > 0].flatten().tolist(), abs=1e-5)


def test_an_oracle_figure_is_never_alone_or_called_an_accuracy(diagnosis):
    result = read_result(diagnosis)
    metrics = result["metrics"]
    assert metrics["oracle/keep_100"] == metrics["own_mask/keep_100"] == metrics["unmasked"]
    for name in (name for name in metrics if "oracle" in name):
        assert {name.replace("oracle", other) for other in ("unmasked", "predicted_mask")} <= metrics.keys()
    (line,) = (line for line in result["conclusions"] if "oracle" in line)
    assert "the model before calibration" in line
    for text in (line, *(path.read_text() for path in diagnosis.glob("oracle*.csv"))):
        assert "unmasked" in text
        assert not any(word in text.lower() for word in ("accuracy", "top1", "top-1"))


def test_two_processes_give_the_same_numbers_and_wandb_gets_every_figure(calibration, diagnosis, tmp_path):
    arguments = (*DIAGNOSE, f"checkpoint={calibration}", *SAMPLED, "trainer.devices=2", "logger=wandb")
    run(*arguments, cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "run")["metrics"] == pytest.approx(
        read_result(diagnosis)["metrics"], abs=1e-5
    )
    assert read_rows(tmp_path / "run/oracle_classes.csv") == read_rows(diagnosis / "oracle_classes.csv")
    logged = {name.partition(".")[0] for name in read_offline_run(tmp_path / "run").logged}
    assert {f"figures/{name}" for name in FIGURES} | {"tables/oracle_layers"} <= logged


def test_two_files_on_shapes_end_with_an_answer(tmp_path):
    model = adapt(trained(SUBNET), classes=SHAPES, seed=0)
    for name in ("1e3", "after.ckpt"):
        save_checkpoint(tmp_path / name, model)
    arguments = ("checkpoint=after.ckpt", "diagnose.before=1e3", "dataset=shapes", "diagnose.sweep=after")
    limits = (
        "diagnose.images=12",
        "diagnose.train_images=2",
        "diagnose.examples=1",
        "diagnose.hide_weak=0.5",
    )
    run_here(*DIAGNOSE, *arguments, *limits, cwd=tmp_path).succeeded()
    result = read_result(tmp_path / "run")
    answer = result["details"]["foreground"]["after"]
    assert result["conclusions"][-1].endswith(
        f"synthetic images: {answer} before calibration, {answer} after calibration."
    )
    assert result["metrics"]["foreground_auc/change"] == result["metrics"]["change"] == 0
    assert result["metrics"]["unmasked"] == result["metrics"]["top1/after"]
    similarities = [row["similarity"] for row in read_rows(tmp_path / "run/foreground.csv")]
    assert similarities == ["S(2, 1)"] * 2 + ["S(1, 0)", "S(2, 1)"] * 2


def test_one_two_pass_model_has_nothing_before_it(calibration, tmp_path):
    arguments = (f"checkpoint={calibration / 'arms/all'}", f"dataset.root={calibration.parent / 'photos'}")
    run_here(
        *DIAGNOSE, *arguments, "diagnose.examples=1", "calibration.dim.rule=mean", cwd=tmp_path
    ).succeeded()
    result = read_result(tmp_path / "run")
    assert result["metrics"]["top1"] == result["metrics"]["unmasked"]
    assert result["metrics"]["top1"] == read_result(calibration)["metrics"]["top1/all"]
    assert not any("before" in text for text in (*result["metrics"], *result["conclusions"]))


@pytest.fixture(scope="module")
def files(tmp_path_factory, calibration):
    root, vit = tmp_path_factory.mktemp("files"), trained("test_vit")
    models = {
        "vit": vit,
        "pit": trained(PIT),
        "subnet": trained(SUBNET),
        "headless": adapt(vit, classes=0, seed=0),
        "reversed": replace(vit, spec=replace(vit.spec, classes=CLASSES[::-1])),
    }
    for name, model in models.items():
        save_checkpoint(root / name, model)
    write_tree(root / "photos", {f"train/{name}": 2 for name in CLASSES})
    write_tree(root / "only_test", {f"test/{name}": 1 for name in CLASSES})
    shutil.copytree(calibration, root / "unfinished", ignore=shutil.ignore_patterns("model.ckpt"))
    return root


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "calibrate_demo"),
        ("backbone.name=resnet18", "no plain Vision Transformer"),
        ("checkpoint=pit", "no plain Vision Transformer"),
        ("checkpoint=headless", "has no head"),
        ("checkpoint=unfinished", "has not finished"),
        ("checkpoint=vit diagnose.layers=[2,7]", "7 is out of range"),
        ("checkpoint=vit diagnose.before=subnet", "has 2 layers"),
        ("checkpoint=vit diagnose.before=reversed dataset.root=photos", "other classes"),
        ("checkpoint=vit evaluate.split=train", "their own images"),
        ("checkpoint=vit dataset.root=only_test", "no train split"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(files, arguments, words):
    run_here(*DIAGNOSE, *arguments.split(), cwd=files).refused(words)
    assert not (files / "run").exists()


@pytest.mark.parametrize("key", ["seed=4", "dataset.val_fraction=0.5"])
def test_another_hold_out_has_no_image_that_the_calibration_trained_on(
    tmp_path, calibration, monkeypatch, key
):
    plans = []

    def stop(plan, *_):
        plans.append(plan)
        raise VitlabError("the plan is enough")

    monkeypatch.setattr("vitlab.tasks.diagnose.task.Passes", stop)
    for name, keys in (("same", ()), ("other", (key,))):
        command = *DIAGNOSE, f"checkpoint={calibration}", "evaluate.split=val", f"hydra.run.dir={name}"
        run_here(*command, *keys, cwd=tmp_path).refused("the plan is enough")
    same, other = (set(plan.whole.keys) for plan in plans)
    assert len(same) == 3 and other == same
