"""The modules under a user's own Trainer and loaders."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

import vitlab

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def test_a_calibration_stage_with_validation_early_stopping_and_checkpoints(tmp_path):
    torch.manual_seed(0)
    images, labels = torch.randn(7, 3, 32, 32), torch.arange(7) % 2
    loader = DataLoader(TensorDataset(images, labels), batch_size=4)
    network = timm.create_model("test_vit", num_classes=2, img_size=32)
    recipe = vitlab.Recipe(epochs=9, warmup_epochs=0, lr=1e-3)
    objective = vitlab.MaskedDistillation(torch.ones(2, 64, dtype=torch.bool), layer=2)
    module = vitlab.CalibratorModule(network, recipe, len(loader), objective)
    saver = ModelCheckpoint(tmp_path, monitor="val_loss")
    stopper = EarlyStopping("val_top1", min_delta=100, patience=1, mode="max")
    trainer = Trainer(max_epochs=9, callbacks=[saver, stopper], **QUIET)
    trainer.fit(module, loader, loader)
    assert [row.epoch for row in module.history] == [1, 2]

    (tested,) = trainer.test(module, loader, ckpt_path="best", verbose=False)
    logits = network.eval()(images)
    assert tested["test_top1"] == pytest.approx(100 * (logits.argmax(1) == labels).float().mean().item())
    assert tested["test_loss"] == pytest.approx(F.cross_entropy(logits, labels).item(), rel=1e-5)
    assert tested["test_loss"] == pytest.approx(saver.best_model_score.item(), rel=1e-5)


def test_a_proxy_module_logs_under_test():
    archs = [vitlab.parse_architecture(f"autoformer:d192:h3-{heads}:r4-4") for heads in (3, 4)]
    scorer = vitlab.ClosedFormScorer(vitlab.FeatureProxy())
    (logged,) = Trainer(**QUIET).test(vitlab.ProxyModule(scorer, archs), verbose=False)
    assert (logged["proxy/n"], logged["proxy/best_score"]) == (2, pytest.approx(max(scorer(archs))))


SCRIPT = """
import timm, torch, vitlab
from lightning import Trainer
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
images, labels = torch.randn(7, 3, 32, 32), torch.arange(7) % 2
network = timm.create_model("test_vit", num_classes=2, img_size=32)
trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False)
module = vitlab.CalibratorModule(network, vitlab.Recipe(), 1)
(found,) = trainer.validate(module, DataLoader(TensorDataset(images, labels), batch_size=3), verbose=False)
assert abs(found["val_loss"] - torch.nn.functional.cross_entropy(network.eval()(images), labels)) < 1e-6
"""


def test_a_plain_loader_on_two_processes_counts_each_image_once(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    env = os.environ | {"PYTHONPATH": str(Path(vitlab.__file__).parents[1])}
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=env, check=True)
