import json
import shutil
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import load_file

import vitlab
from tests.calibration.networks import NARROW, batch
from tests.e2e.calibration_runs import small_calibration
from tests.e2e.commands import ROOT, read_result, read_rows, run, run_folders, run_here
from tests.e2e.training_runs import assert_identical, weights
from vitlab.calibration.module import CalibratorModule
from vitlab.storage.checksums import file_sha256

ARMS = ("token", "dim", "all", "dim_random", "dim_unmasked", "fold_back")
RIVALS = ("mixup_1", "self_distillation_1", "averaging_1")
LOGITS_IN_A_NEW_PROCESS = """
import sys, onnxruntime, torch, vitlab
images = torch.load("images.pt")
found = [vitlab.load(path)(images).detach() for path in ("alone.ckpt", "export/model.safetensors")]
session = onnxruntime.InferenceSession("export/model.onnx")
torch.save([*found, torch.from_numpy(session.run(None, {"images": images.numpy()})[0])], "logits.pt")
"""


def calibrate(command, *more, cwd, folder="run"):
    said = run_here(*command, *more, f"hydra.run.dir={folder}", cwd=cwd).succeeded()
    return cwd / folder, said


def test_one_command_gives_every_arm_its_control_on_the_same_batches(tmp_path, monkeypatch):
    seen, loss = {}, CalibratorModule.loss

    def watched(module, images, targets):
        seen.setdefault(module.log_prefix[:-1], []).append(float(images.sum()))
        return loss(module, images, targets)

    monkeypatch.setattr(CalibratorModule, "loss", watched)
    folder, said = calibrate(small_calibration(tmp_path), cwd=tmp_path)
    metrics, rows = read_result(folder)["metrics"], read_rows(folder / "predictions.csv")
    assert metrics["n"] == len(rows) == 13
    shipped, rivals = (read_result(folder)["details"][key] for key in ("arm", "rivals"))
    assert metrics["top1"] == metrics["top1/shipped"] == metrics[f"top1/{shipped}"]
    assert metrics["val_top1"] == max(value for key, value in metrics.items() if key.startswith("val_top1/"))
    right = sum(row[rivals["fold_back"]] == row["label"] for row in rows)
    assert rivals["fold_back"].endswith("_3")
    assert metrics["lead/fold_back"] == pytest.approx(metrics["top1/fold_back"] - 100 * right / 13)
    leader = max(RIVALS, key=lambda arm: metrics[f"val_top1/{arm}"]).removesuffix("_1")
    longer = f"{leader}_2", f"{leader}_3"
    assert {arm for arm in rows[0] if arm.endswith(("_2", "_3"))} == {"control_2", "control_3", *longer}
    for arm, stages in zip((*ARMS, *RIVALS, *longer), (1, 1, 2, 1, 1, 3, 1, 1, 1, 2, 3), strict=True):
        for name, column in ((arm, arm), (f"{arm}_control", f"control_{stages}")):
            right = sum(row[column] == row["label"] for row in rows)
            assert metrics[f"top1/{name}"] == pytest.approx(100 * right / 13)
        assert metrics[f"gain/{arm}"] == pytest.approx(
            metrics[f"top1/{arm}"] - metrics[f"top1/{arm}_control"]
        )
        # Mixing a batch with itself keeps its sum.
        assert seen[arm] == pytest.approx(seen[f"control_{stages}"], abs=0.1) != seen["baseline"][:4]
    # Two layers of U, V and an MLP at width 16.
    assert metrics["added_params/all"] == 2 * (2 * 16 * 64 + 2 * (16 * 16 + 16))
    assert (
        metrics["inference_cost/all"]
        > metrics["inference_cost/fold_back"]
        == metrics["inference_cost/dim"]
        == 1
    )
    assert all(
        title in said for title in ("Baseline", "+Token", "+Dim", "+All", "95% interval", "fewer than 100")
    )
    states = [weights(folder / "arms" / arm / "model.ckpt") for arm in ("control_1", *ARMS, *RIVALS)]
    heads = [state.get("head.weight", state.get("backbone.head.weight")) for state in states]
    assert len({float(head.sum()) for head in heads}) == len(heads)
    assert_identical(weights(folder / "model.ckpt"), weights(folder / "arms" / shipped / "model.ckpt"))
    assert load_file(folder / "masks.safetensors")["masks"].shape == (4, 16)
    assert not list(folder.rglob("resume.ckpt"))

    images, _ = batch(dtype=torch.float32)
    path = folder / "arms/fold_back/model.ckpt"
    stock = timm.create_model(
        "vit_tiny_patch16_224", **NARROW, depth=3, img_size=32, num_classes=4, checkpoint_path=path
    )
    assert_identical(stock.eval()(images), vitlab.load(path)(images))


def test_each_setting_reaches_its_arm(tmp_path, monkeypatch):
    modules = {}

    def keep(module):
        groups = module.trainer.optimizers[0].param_groups
        rate = {id(p): group["initial_lr"] for group in groups for p in group["params"]}
        modules[module.log_prefix[:-1]] = (
            module,
            {n: rate[id(p)] for n, p in module.network.named_parameters()},
        )

    monkeypatch.setattr(CalibratorModule, "on_train_end", keep)
    settings = "head_lr=0.02 baseline.head_lr=0.03 token.lr=0.004 token.detach=false token.modes=attention"
    settings += " dim.weight=0.3 dim.layer=2 dim.method=gradient scale_lr=false"
    settings += " extras=[random_masks,no_mask,mixup,self_distillation,averaging] mixup.alpha=0.6"
    settings += " self_distillation.weight=0.7 averaging.lr_scale=2 no_mask.weight=0.9"
    settings += " ship=self_distillation_2"
    command = (*small_calibration(tmp_path), *(f"calibration.{key}" for key in settings.split()))
    folder, _ = calibrate(command, cwd=tmp_path)
    for arm, head, rest in (("baseline", 0.03, 3e-3), ("control_2", 0.02, 1e-3), ("dim", 0.02, 1e-3)):
        assert (modules[arm][1]["head.weight"], modules[arm][1]["norm.weight"]) == (head, rest)
    for module, rates in (modules["token"], modules["all"]):
        names = "backbone.head.weight", "backbone.norm.weight", "feedback.layers.0.u.weight"
        assert [rates[name] for name in names] == [0.02, 1e-3, 0.004]
        assert not module.network.detach and not any("feedback" in name and "mlp" in name for name in rates)
    assert [modules["averaging_1"][1][name] for name in ("head.weight", "norm.weight")] == [0.04, 2e-3]
    assert (modules["mixup_1"][0].recipe.mixup, modules["control_2"][0].recipe.mixup) == (0.6, 0)
    distilled = modules["self_distillation_2"][0]
    assert distilled.objective.weight == 0.7
    assert_identical(distilled.teacher.state_dict(), weights(folder / "arms/baseline/model.ckpt"))
    own, random, whole = (modules[arm][0].objective for arm in ("dim", "dim_random", "dim_unmasked"))
    saved = load_file(folder / "arms/baseline/masks.safetensors")
    assert (random.weight, whole.weight) == (0.3, 0.9)
    assert (own.weight, own.layer) == (0.3, 2) and torch.equal(own.masks, saved["masks"])
    assert torch.equal(random.masks.sum(1), own.masks.sum(1)) and not torch.equal(random.masks, own.masks)
    assert whole.masks.all() and not own.masks.all()
    lrp = "calibration=dim", "calibration.dim.method=lrp", "calibration.ship=best"
    other, _ = calibrate(command, *lrp, cwd=tmp_path, folder="lrp")
    assert not torch.allclose(load_file(other / "masks.safetensors")["relevance"], saved["relevance"])


@pytest.mark.parametrize("kind", ["distilled", "autoformer"])
def test_the_checkpoint_alone_gives_the_same_logits_elsewhere(tmp_path, monkeypatch, kind):
    trained = []
    monkeypatch.setattr(CalibratorModule, "on_train_end", lambda module: trained.append(module.network))
    command = small_calibration(tmp_path, kind)
    folder, _ = calibrate(
        command, "calibration.extras=[]", "recipe.drop_path=0.1", "calibration.ship=all", cwd=tmp_path
    )
    top1, (images, _) = read_result(folder)["metrics"]["top1/all"], batch(dtype=torch.float32)
    expected = trained[-1].eval()(images).detach()
    assert (expected - trained[-1].backbone(images)).abs().max() > 1e-4
    (folder / "model.ckpt").rename(tmp_path / "alone.ckpt")
    shutil.rmtree(folder)
    (tmp_path / "start.ckpt").unlink()

    alone = ("checkpoint=alone.ckpt", "logger=none")
    run(
        "+experiment=evaluate", *alone, "dataset.root=pictures", "hydra.run.dir=evaluate", cwd=tmp_path
    ).succeeded()
    for task in ("export", "inspect"):
        run_here(f"+experiment={task}", *alone, f"hydra.run.dir={task}", cwd=tmp_path).succeeded()
    assert read_result(tmp_path / "evaluate")["metrics"]["top1"] == top1
    assert read_result(tmp_path / "inspect")["metrics"]["params"] == sum(
        p.numel() for p in trained[-1].parameters()
    )
    torch.save(images, tmp_path / "images.pt")
    script = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{LOGITS_IN_A_NEW_PROCESS}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for logits in torch.load(tmp_path / "logits.pt"):
        torch.testing.assert_close(logits, expected, rtol=0, atol=1e-5)

    again = (*command, *alone, "calibration.baseline.epochs=0")
    run_here(*again, cwd=tmp_path).refused("has had the token stage")
    run_here(
        "+experiment=transfer", "recipe=transfer_cpu", *alone, *command[2:3], "dataset=folder", cwd=tmp_path
    ).refused("fold-back")
    folder, _ = calibrate(again, "calibration=dim", "calibration.extras=[fold_back]", cwd=tmp_path)
    metrics = read_result(folder)["metrics"]
    assert metrics["top1/baseline"] == top1 and metrics["inference_cost/fold_back"] < 1


def test_permuted_test_labels_change_no_prediction_and_no_mask(tmp_path):
    command = (*small_calibration(tmp_path), "calibration.extras=[fold_back]")
    first, _ = calibrate(command, cwd=tmp_path, folder="first")
    test = tmp_path / "pictures/test"
    for old, new in (("red", "swap"), ("blue", "red"), ("green", "blue"), ("swap", "green")):
        (test / old).rename(test / new)
    second, _ = calibrate(command, cwd=tmp_path, folder="second")

    def predictions(folder):
        rows = read_rows(folder / "predictions.csv")
        return {row["image"].rpartition("/")[2]: list(row.values())[2:] for row in rows}

    assert predictions(first) == predictions(second)
    assert read_result(first)["details"] == read_result(second)["details"]
    assert read_result(first)["metrics"]["top1"] != read_result(second)["metrics"]["top1"]
    assert_identical(*(load_file(folder / "masks.safetensors") for folder in (first, second)))
    assert_identical(*(weights(folder / "arms/fold_back/model.ckpt") for folder in (first, second)))


def test_an_ablation_sweep_trains_its_baseline_and_control_once(tmp_path):
    command = (
        *small_calibration(tmp_path),
        "calibration=token",
        "calibration.extras=[]",
        "calibration.ship=token",
        "evaluate.split=val",
    )
    shutil.rmtree(tmp_path / "pictures/test/red")
    (tmp_path / "pictures/test/blue/blue0.png").write_text("never read")
    sweep = ("-m", "calibration.token.count=1,2", "calibration.reuse=shared", "hydra.sweep.dir=sweep")
    said = run_here(*(a for a in command if "token.count" not in a), *sweep, cwd=tmp_path).succeeded()
    assert [said.count(f"Training {title}") for title in ("Baseline", "Control", "+Token")] == [1, 1, 2]
    assert "Taken from shared: Baseline; Control, 1 stage." in said
    assert all(row["gain"] and row["top1/token_control"] for row in read_rows(tmp_path / "sweep/summary.csv"))
    alone, _ = calibrate(command, cwd=tmp_path)
    assert_identical(
        weights(alone / "model.ckpt"), weights(run_folders(tmp_path / "sweep")[1] / "model.ckpt")
    )
    _, said = calibrate(command, "calibration.reuse=shared", "seed=1", cwd=tmp_path, folder="other")
    assert "Taken from" not in said
    for path in tmp_path.glob("shared/baseline-*/model.ckpt"):  # as if another run of it had ended elsewhere
        torch.save(torch.load(path) | {"state_dict": {k: 1.01 * v for k, v in weights(path).items()}}, path)
        path.with_name("model.ckpt.sha256").write_text(file_sha256(path))
    _, said = calibrate(command, "calibration.reuse=shared", cwd=tmp_path, folder="changed")
    assert "Taken from shared: Baseline." in said
    for path in tmp_path.glob("shared/baseline-*/model.ckpt"):
        path.write_bytes(path.read_bytes()[:-100])
    mended, said = calibrate(command, "calibration.reuse=shared", cwd=tmp_path, folder="mended")
    assert "Training Baseline" in said
    assert_identical(weights(alone / "model.ckpt"), weights(mended / "model.ckpt"))


def test_masks_and_predictions_are_not_shared_between_precisions(tmp_path):
    keys = "calibration=dim", "calibration.baseline.epochs=0", "calibration.reuse=shared"
    command = *small_calibration(tmp_path), *keys, "calibration.extras=[]"
    for folder, precision, copies in (("a", "32-true", 1), ("b", "32-true", 1), ("c", "bf16-mixed", 2)):
        calibrate(command, f"trainer.precision={precision}", cwd=tmp_path, folder=folder)
        for name, files in (("masks.safetensors", 1), ("predictions-*.json", 2)):  # validation and test
            assert len(list(tmp_path.glob(f"shared/baseline-*/{name}"))) == files * copies
    assert len({file_sha256(tmp_path / folder / "arms/baseline/model.ckpt") for folder in "abc"}) == 1


def test_an_experiments_own_extras_apply_where_they_have_a_stage(tmp_path):
    folder, _ = calibrate(small_calibration(tmp_path), "calibration=token", cwd=tmp_path)
    arms = {path.name for path in (folder / "arms").iterdir()}
    (leader,) = arms - {"baseline", "control_1", "token", "control_2", "fold_back", *RIVALS}
    assert len(arms) == 9 and leader.replace("2", "1") in RIVALS  # only the best rival goes on


def test_a_class_that_is_never_right_keeps_all_dimensions(tmp_path):
    command = small_calibration(tmp_path)
    start = torch.load(tmp_path / "start.ckpt")
    start["state_dict"]["head.bias"][3] = 100
    torch.save(start, tmp_path / "start.ckpt")
    more = (
        "calibration=dim",
        "calibration.baseline.epochs=0",
        "calibration.extras=[]",
        "calibration.dim.layer=2",
    )
    folder, said = calibrate(command, *more, cwd=tmp_path)
    assert "Warning: Baseline predicts no training image of 3 classes rightly (blue, green, grey)" in said
    assert load_file(folder / "masks.safetensors")["masks"].sum(1).tolist() == [16, 16, 16, 6]
    assert "top1/token" not in read_result(folder)["metrics"]


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("backbone.name=swin_tiny_patch4_window7_224", ["swin", "cannot be calibrated", "valid choices"]),
        ("backbone.name=resnet18", ["resnet", "cannot be calibrated"]),
        ("backbone.name=./nowhere", ["no such folder"]),
        ("backbone.name=nobody/vit-not-cached", ["vit-not-cached", "could not be fetched"]),
        ("arch=pit:b16:l1-1-1:h2-2-2:r2", ["cannot be calibrated"]),
        ("calibration.token.first_layer=5", ["calibration.token.first_layer=5", "layer 7", "1 to 6"]),
        ("calibration.token.layers=[2,9]", ["calibration.token.layers", "1 to 6"]),
        ("calibration.token.layers=[2,2]", ["twice"]),
        ("calibration.dim.layer=7", ["calibration.dim.layer=7", "1 to 6"]),
        ("calibration.dim.rule=best", ["calibration.dim.rule", "'top' or 'mean'"]),
        ("calibration.extras=[fold]", ["calibration.extras", "fold_back"]),
        (
            "backbone.name=vit_tiny_patch16_224 backbone.img_size=36",
            ["backbone.img_size=36", "cover only 32 px", "such as 48"],
        ),
        ("calibration=dim calibration.extras=[no_mask,fold_back]", ["has no stage for fold_back;"]),
        ("calibration=token calibration.extras=[no_mask]", ["has no stage for no_mask;"]),
        ("calibration.extras=[] calibration.mixup.alpha=0.8", ["calibration.mixup.alpha would be ignored"]),
        ("calibration=dim calibration.ship=all", ["calibration.ship", "best", "control_1"]),
        ("recipe.tune=norm", ["recipe.tune=norm", "trained weights"]),
        ("recipe.lora_rank=4", ["recipe.lora_rank", "recipe.tune=lora"]),
        ("calibration=both", ["all, dim, token"]),
        ("evaluate.split=train", ["their own images"]),
        ("calibration.reuse=/dev/null/arms", ["calibration.reuse", "cannot be written"]),
        ("recipe=none", ["calibrate_cpu"]),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, monkeypatch, argument, words):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run_here("+experiment=calibrate_demo", *argument.split(), cwd=tmp_path).refused(*words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "baseline"), [("cifar100", 1), ("imagenet", 0)])
def test_the_papers_experiments_run(tmp_path, name, baseline):
    experiment = f"+experiment=calibrate_{name}"
    _, start, root, *layers = small_calibration(tmp_path)[:5]
    short = (
        "recipe.epochs=1",
        f"calibration.baseline.epochs={baseline}",
        "dataset=folder",
        "logger=none",
    )
    folder, _ = calibrate((experiment, start, root, *layers, *short), cwd=tmp_path)
    assert json.loads((folder / "arms/all/history.json").read_text())["epochs"][0]["epoch"] == 1
