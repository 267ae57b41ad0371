"""Runs every trial, in a few minutes, and rewrites results.csv. It reads no test image."""

from pathlib import Path

from experiments.calibration_study.images import Draw, images_of
from experiments.mask_study.last_blocks import cached
from experiments.mask_study.trials import trial_table
from experiments.publishing import publish
from vitlab.models.backbones import from_backbone
from vitlab.models.classifier import adapt

root = images_of(Draw("cifar100-subset", train=20, val=25, test=0), "masks")
model = adapt(from_backbone("facebook/dinov2-small", seed=0, img_size=56), classes=100, seed=0)
table = trial_table(model.network, cached(model, root / "train"), cached(model, root / "val"))
publish(Path(__file__).with_name("results.csv"), table, 2)
