"""A recipe and a model's preprocessing, as a data module."""

from dataclasses import asdict
from typing import Any

import torch

from vitlab.data.augmentation import Augmentation
from vitlab.data.batching import Batching
from vitlab.data.evaluation import eval_loader
from vitlab.data.imageset import ImageSet
from vitlab.data.module import OwnTrainingData, TrainingData
from vitlab.data.own import ModuleImages
from vitlab.models.model_spec import Preprocessing
from vitlab.training.recipe import Recipe


def training_data(
    train: ImageSet,
    val: ImageSet | None,
    recipe: Recipe,
    preprocessing: Preprocessing,
    *,
    seed: int = 0,
    processes: int = 1,
    workers: int = 0,
    device: torch.device | None = None,
) -> TrainingData:
    augmentation = Augmentation(
        preprocessing.img_size,
        preprocessing.mean,
        preprocessing.std,
        len(train.classes),
        min_crop=recipe.min_crop,
        flip=recipe.flip,
        shift=recipe.shift,
        auto_augment=recipe.auto_augment,
        erasing=recipe.erasing,
        mixup=recipe.mixup,
        cutmix=recipe.cutmix,
        label_smoothing=recipe.label_smoothing,
    )
    validation = None
    if val is not None:
        validation = eval_loader(
            val, **asdict(preprocessing), batch_size=recipe.device_batch_size, workers=workers, device=device
        )
    if isinstance(train, ModuleImages):
        train.check_fit(preprocessing.img_size, preprocessing.mean, preprocessing.std)
        batching, workers = _own_batching(train.loader, recipe, processes), train.loader.num_workers
        return OwnTrainingData(
            train, augmentation, batching, validation=validation, seed=seed, workers=workers
        )
    return TrainingData(
        train,
        augmentation,
        Batching(len(train), recipe.batch_size, recipe.device_batch_size, processes, recipe.steps_per_epoch),
        validation=validation,
        repeats=recipe.repeats,
        seed=seed,
        workers=workers,
    )


def _own_batching(loader: Any, recipe: Recipe, processes: int) -> Batching:
    """Return the batching of a user's loader.

    As under Lightning, each process takes one of the loader's batches in a step.
    """
    drawn, step_size = len(loader.sampler), loader.batch_size * processes
    steps = recipe.steps_per_epoch or drawn
    if loader.drop_last:
        steps = min(steps, max(1, drawn // step_size))
    return Batching(drawn, step_size, loader.batch_size, processes, steps)
