"""Miniature networks, images and fits."""

import numpy as np
import torch
from lightning import Trainer

from vitlab.data.imageset import ArraySet
from vitlab.models.classifier import from_arch
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.training.classifier import ClassifierModule
from vitlab.training.loading import training_data
from vitlab.training.recipe import Recipe

GEOMETRY = Geometry(16, 8, 2)
ARCH = AutoFormerArch(16, (1, 1), (2, 2), GEOMETRY)
UNAUGMENTED = {"min_crop": 1, "flip": 0, "auto_augment": None, "erasing": 0}


def dark_and_bright(count):
    """Two classes of plain pictures, which no crop changes."""
    labels = np.arange(count) % 2
    colours = np.random.default_rng(0).integers(0, 100, (count, 1, 1, 3)) + 150 * labels[:, None, None, None]
    pixels = np.broadcast_to(colours, (count, 16, 16, 3)).astype(np.uint8)
    return ArraySet(
        keys=tuple(range(count)), labels=tuple(labels.tolist()), classes=("a", "b"), pixels=pixels
    )


def recipe(**settings):
    return Recipe(**{"epochs": 2, "warmup_epochs": 0, "batch_size": 4, "lr": 3e-3} | settings)


def fit(plan, images, make_module=None, *, val=None, workers=0, ckpt_path=None, **options):
    """The module after training. `make_module` takes the steps in an epoch."""
    classifier = from_arch(ARCH, seed=0, drop_path=plan.drop_path)
    data = training_data(images, val, plan, classifier.spec.preprocessing, workers=workers)
    steps = data.batching.steps
    module = make_module(steps) if make_module else ClassifierModule(classifier.network, plan, steps)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    Trainer(
        accelerator="cpu",
        max_epochs=plan.epochs,
        accumulate_grad_batches=data.batching.accumulation,
        num_sanity_val_steps=0,
        limit_val_batches=0 if val is None else None,
        **quiet | {"enable_checkpointing": False} | options,
    ).fit(module, datamodule=data, ckpt_path=ckpt_path)
    return module


def flat(network):
    return torch.cat([tensor.flatten().float() for tensor in network.state_dict().values()])
