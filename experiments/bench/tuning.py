"""Tailoring's fine-tuning against a plain timm loop: the same network, start, recipe and images, in turns."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from lightning import Trainer
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import transforms

from experiments.bench.timing import Figure, at_least
from experiments.bench.training import WARM_UP_STEPS, TakingTurns
from vitlab.calibration.intervals import paired_difference
from vitlab.calibration.ridge_head import HEAD_SHARE
from vitlab.data.batching import Batching
from vitlab.data.module import TrainingData
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.data.squares import ResizedSet, Resizer
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.pretrained.portable import as_plain_vit
from vitlab.models.pretrained.sources import source_named
from vitlab.models.products import fastest_products, has_fast_bfloat16
from vitlab.models.seeding import seeded
from vitlab.proxies.ridge import best_scale, fit_labels
from vitlab.runtime.allocator import keep_freed_memory
from vitlab.storage.documents import read_document
from vitlab.storage.locations import conf_dir
from vitlab.tasks.tailor.tuner import WARM_UP
from vitlab.training.recipe import Recipe
from vitlab.training.resuming import EpochCheckpoints, ResumeFiles
from vitlab.training.tuning import SHIFT, FlipsAndShifts, TuningModule, rate_share, tuning_targets

IMAGES, BACKBONE = "flower-photos-subset.tar.gz", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
SIZE, DEPTH, EPOCHS = 96, 8, 3  # about 0.15 G multiply-accumulates, and a cut that timm can build
LAYER_DECAY = read_document(conf_dir() / "tailor/default.yaml")["layer_decay"]
LEAST_SPEED = 1.3
CPU = torch.device("cpu")


@torch.no_grad()
def outputs(function: Callable[[Tensor], Tensor], images: ResizedSet, steps: Preprocessing) -> Tensor:
    with fastest_products(CPU):
        return torch.cat([function(batch) for batch in images.batches(steps.mean, steps.std, 50)])


def started(train: ResizedSet, smoothing: float) -> Classifier:
    """Return the cut with the ridge head that tailoring starts from."""
    source, classes, labels = source_named(BACKBONE), len(train.classes), torch.tensor(train.labels)
    arch = replace(source.whole, geometry=replace(source.whole.geometry, img_size=SIZE, num_classes=classes))
    network, steps = source.cut(arch := replace(arch, reach=DEPTH)), source.preprocessing(SIZE)
    ridge = fit_labels(outputs(network.features, train, steps)[None], labels, classes)
    scale = HEAD_SHARE * best_scale(ridge.left_out[0], labels, smoothing)[0]
    network.head.load_state_dict({"weight": scale * ridge.weight[0], "bias": scale * ridge.bias[0]})
    return Classifier(network, ModelSpec(arch=arch, num_classes=classes, preprocessing=steps))


def in_timm(model: Classifier) -> nn.Module:
    arch: Any = model.spec.arch
    shape = {
        "img_size": SIZE,
        "depth": DEPTH,
        "num_classes": arch.geometry.num_classes,
        "no_embed_class": True,
    }
    network = timm.create_model("vit_tiny_patch16_224", **shape)
    network.load_state_dict(as_plain_vit(model.network, arch).weights)
    return network


def timm_loop(
    network: nn.Module, train: ResizedSet, steps: Preprocessing, recipe: Recipe, is_mixed: bool
) -> Iterator[None]:
    """Yield after each step. Its pictures are in memory and have their size, and it saves nothing."""
    transform = transforms.Compose(
        [
            transforms.RandomCrop(SIZE, padding=round(SHIFT * SIZE), padding_mode="reflect"),
            transforms.RandomHorizontalFlip(recipe.flip),
            transforms.ToTensor(),
            transforms.Normalize(steps.mean, steps.std),
        ]
    )

    def collate(samples: list[Any]) -> tuple[Tensor, Tensor]:
        pictures, labels = zip(*samples, strict=True)
        return torch.stack([transform(picture) for picture in pictures]), torch.tensor(labels)

    samples: Any = [(train.image(index), label) for index, label in enumerate(train.labels)]
    loader = DataLoader(samples, recipe.batch_size, shuffle=True, collate_fn=collate)
    optimizer = create_optimizer_v2(
        network, "adamw", recipe.lr, recipe.weight_decay, layer_decay=LAYER_DECAY, fused=True
    )
    total = EPOCHS * len(loader)
    schedule = CosineLRScheduler(optimizer, total, warmup_t=round(WARM_UP * total), t_in_epochs=False)
    for step, (images, labels) in enumerate(chain.from_iterable(repeat(loader, EPOCHS))):
        schedule.step_update(step)
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            loss = F.cross_entropy(network(images), labels, label_smoothing=recipe.label_smoothing)
        loss.backward()
        optimizer.step()
        yield


def tune(
    model: Classifier, train: ResizedSet, recipe: Recipe, turns: list[Any], folder: Path, seed: int
) -> None:
    """Fine-tune as tailoring does, with its checkpoints after each epoch."""
    steps, batching = model.spec.preprocessing, Batching(len(train), recipe.batch_size, recipe.batch_size)
    targets = tuning_targets(torch.tensor(train.labels), len(train.classes), recipe.label_smoothing, None)
    augmentation: Any = FlipsAndShifts(steps.mean, steps.std, recipe.flip, targets)
    data = TrainingData(replace(train, labels=tuple(range(len(train)))), augmentation, batching, seed=seed)
    saves = EpochCheckpoints(folder / "resume.ckpt", partial(save_checkpoint, folder / "model.ckpt", model))
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        Trainer(
            accelerator="cpu",
            precision="bf16-mixed" if has_fast_bfloat16(CPU) else "32-true",
            max_epochs=EPOCHS,
            limit_val_batches=0,
            callbacks=[*turns, saves],
            plugins=[ResumeFiles()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(TuningModule(model.network, recipe, batching.steps, LAYER_DECAY), datamodule=data)


def compared(train: ResizedSet, test: ResizedSet, folder: Path, seed: int) -> Iterator[Figure]:
    values = {
        key: value for key, value in read_document(conf_dir() / "recipe/tailor.yaml").items() if key != "name"
    }
    recipe = Recipe.model_validate(
        values | {"epochs": EPOCHS, "warmup_epochs": WARM_UP * EPOCHS}, strict=False
    )
    model: Any = started(train, recipe.label_smoothing)
    recipe = recipe.model_copy(update={"lr": recipe.lr * rate_share(model.network.blocks)})
    steps, kinds = model.spec.preprocessing, ["float32", "bfloat16"][: 1 + has_fast_bfloat16(CPU)]
    rivals = {kind: in_timm(model) for kind in kinds}
    loops = [timm_loop(rivals[kind], train, steps, recipe, kind == "bfloat16") for kind in kinds]
    turns = TakingTurns(*(partial(next, loop) for loop in loops))

    def right(network: nn.Module) -> Tensor:
        return outputs(network.eval(), test, steps).argmax(1) == torch.tensor(test.labels)

    yield Figure(
        f"Before fine-tuning, on {len(test):,} test images",
        f"top-1 {right(model.network).float().mean():.1%}",
    )
    tune(model, train, recipe, [turns], folder, seed)
    ours, seconds = right(model.network), sum(turns.ours[WARM_UP_STEPS:])
    images = EPOCHS * len(train) - WARM_UP_STEPS * recipe.batch_size
    yield Figure(
        f"ViT-T at {SIZE} px, {DEPTH} blocks, {EPOCHS} epochs, in {kinds[-1]}",
        f"{images / seconds:,.0f} images/s, top-1 {ours.float().mean():.1%}",
    )
    for kind, times in zip(kinds, turns.theirs, strict=True):
        theirs, own = right(rivals[kind]), sum(times[WARM_UP_STEPS:])
        lead = paired_difference(ours, theirs)
        points = f"{lead.points:+.1f} points ({lead.low:+.1f} to {lead.high:+.1f})"
        yield Figure(
            f"timm's loop in {kind}",
            f"{images / own:,.0f} images/s, top-1 {theirs.float().mean():.1%}",
            f"vitlab: {own / seconds:.2f} × as fast, {points}",
            at_least(own / seconds, LEAST_SPEED) if kind == "float32" else "",
        )


def figures(seed: int = 0) -> Iterator[Figure]:
    keep_freed_memory()  # as in vitlab's own processes; the rivals gain from it too
    with tempfile.TemporaryDirectory() as scratch, seeded(seed):
        try:
            sets = {split: open_split(Source("folder", root=IMAGES), split, 0) for split in ("train", "test")}
            _ = source_named(BACKBONE).weights
        except VitlabError as error:
            yield Figure(str(error), "")
            return
        train, test = (Resizer(sets[split], SIZE, Path(scratch, split)).at(SIZE) for split in sets)
        yield from compared(train, test, Path(scratch), seed)
