"""Training against a bare PyTorch loop, and AutoFormer against a timm ViT. Rivals take turns."""

import logging
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from lightning import Callback, Trainer
from timm.data import Mixup, create_transform
from torch import Tensor, nn
from torch.utils.data import DataLoader, default_collate

from experiments.bench.timing import Figure, at_least, compared, timings
from vitlab.data.imageset import ArraySet
from vitlab.data.memory_cache import with_memory_cache
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import from_arch
from vitlab.spaces.architecture import IMAGENET, Geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch, uniform_arch
from vitlab.training.classifier import ClassifierModule
from vitlab.training.loading import training_data
from vitlab.training.recipe import Recipe
from vitlab.training.resuming import EpochCheckpoints, ResumeFiles

TINY, MICRO = uniform_arch(192, 12, 3, 4, IMAGENET), uniform_arch(72, 4, 1, 3, Geometry(32, 8, 100))
TINY_BATCH, TINY_STEPS, WARM_UP_STEPS = 16, 14, 2
LEAST_SPEED, MOST_STEP_COST = 0.95, 1.5


class TakingTurns(Callback):
    """Runs a step of each rival after each of the Trainer's. All the time in between is the Trainer's."""

    def __init__(self, *rivals: Callable[[], object]) -> None:
        self.rivals, self.start = rivals, 0.0
        self.ours: list[float] = []
        self.theirs: list[list[float]] = [[] for _ in rivals]

    def on_train_batch_end(self, *_: Any) -> None:
        self.ours.append(time.perf_counter() - self.start)
        for rival, times in zip(self.rivals, self.theirs, strict=True):
            times += timings(rival, 1)
        self.start = time.perf_counter()


def stepper(network: nn.Module, batches: Iterator[tuple[Tensor, Tensor]]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> None:
        images, targets = next(batches)
        optimizer.zero_grad()
        F.cross_entropy(network(images), targets).backward()
        optimizer.step()

    return step


def bare_batches(images: ArraySet, recipe: Recipe, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The recipe's augmentation, as a script would ask timm for it."""
    transform = create_transform(
        size,
        is_training=True,
        scale=(recipe.min_crop, 1),
        color_jitter=None,
        auto_augment=recipe.auto_augment,
        interpolation="bicubic",
        re_prob=recipe.erasing,
        re_mode="pixel",
    )

    def collate(samples: Iterable[Any]) -> Any:
        return default_collate([(transform(image), label) for image, label in samples])

    mix = Mixup(recipe.mixup, recipe.cutmix, num_classes=len(images.classes))
    for loader in repeat(DataLoader(images, recipe.batch_size, shuffle=True, collate_fn=collate)):
        for batch in loader:
            yield mix(*batch) if recipe.mixup else batch


def against_bare_loop(what: str, arch: AutoFormerArch, recipe: Recipe, steps: int) -> Figure:
    size, classes, count = arch.geometry.img_size, arch.geometry.num_classes, steps * recipe.batch_size
    images = ArraySet(
        keys=tuple(range(count)),
        labels=tuple(index % classes for index in range(count)),
        classes=tuple(map(str, range(classes))),
        pixels=np.random.default_rng(0).integers(0, 256, (count, size, size, 3), dtype=np.uint8),
    )
    classifier = from_arch(arch, seed=0, drop_path=recipe.drop_path)
    turns = TakingTurns(stepper(deepcopy(classifier.network), bare_batches(images, recipe, size)))
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        save_model = partial(save_checkpoint, Path(scratch, "model.ckpt"), classifier)
        trainer = Trainer(
            accelerator="cpu",
            max_epochs=recipe.epochs,
            limit_val_batches=0,
            callbacks=[turns, EpochCheckpoints(Path(scratch, "resume.ckpt"), save_model)],
            plugins=[ResumeFiles()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        data = training_data(with_memory_cache(images), None, recipe, classifier.spec.preprocessing)
        trainer.fit(ClassifierModule(classifier.network, recipe, steps), datamodule=data)
    ours, theirs = turns.ours[WARM_UP_STEPS:], turns.theirs[0][WARM_UP_STEPS:]
    speed = sum(theirs) / sum(ours)
    return Figure(
        what,
        f"{recipe.batch_size * len(ours) / sum(ours):,.1f} images/s",
        f"{speed:.2f} × a bare loop",
        at_least(speed, LEAST_SPEED),
    )


def against_timm() -> Figure:
    batch = torch.randn(TINY_BATCH, 3, 224, 224), torch.arange(TINY_BATCH)
    networks = from_arch(TINY, seed=0).network, timm.create_model("vit_tiny_patch16_224")
    ours, theirs = (stepper(network, repeat(batch)) for network in networks)
    what = f"One step of AutoFormer, width 192, depth 12, {TINY_BATCH} images"
    return compared(what, ours, "vit_tiny_patch16_224", theirs, MOST_STEP_COST, TINY_STEPS)


def figures() -> Iterator[Figure]:
    full = Recipe(epochs=1, batch_size=TINY_BATCH, mixup=0.8, cutmix=1.0, label_smoothing=0.1)
    yield against_bare_loop("Training Tiny at 224 px, with all augmentation", TINY, full, TINY_STEPS)
    light = Recipe(epochs=3, batch_size=64, drop_path=0, min_crop=0.7, auto_augment=None, erasing=0)
    yield against_bare_loop("Training a micro network at 32 px, checkpoints included", MICRO, light, 140)
    yield against_timm()
