"""`classify` against a bare decode-and-forward loop, and its memory on ten times the images."""

import io
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform

from experiments.bench.timing import Figure, at_most, seconds_and_peak_bytes
from vitlab.config.classify import ClassifyConfig
from vitlab.models.checkpoints import save_checkpoint
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.model_spec import ModelSpec, Preprocessing

PHOTOS, PHOTO_SIZE = 512, (500, 375)
FEW, MANY, SMALL_SIZE = 5_000, 50_000, (32, 32)
# With so little to compute, anything that classify adds to an image shows.
MINIATURE = {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 2}
LEAST_RATIO, MOST_GROWTH = 0.9, 1.02


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos, few, many = (
            write_images(scratch / str(count), count, size)
            for count, size in ((PHOTOS, PHOTO_SIZE), (FEW, SMALL_SIZE), (MANY, SMALL_SIZE))
        )
        yield _rate(f"{PHOTOS} photos through ViT-T at 224 px", vit(), photos)[0]
        miniature = vit(**MINIATURE)
        figure, peak = _rate(f"{MANY:,} small images through a miniature ViT", miniature, many)
        yield figure
        _, smaller = _classify(miniature, few)
    peaks, growth = f"{smaller / 1e6:.0f} and {peak / 1e6:.0f} MB", peak / smaller
    yield Figure(
        f"Peak memory for {FEW:,} and {MANY:,}", peaks, f"{growth:.3f} ×", at_most(growth, MOST_GROWTH)
    )


def vit(**shape: int) -> Classifier:
    steps = Preprocessing(shape.get("img_size", 224))
    return from_spec(
        ModelSpec(timm_name="vit_tiny_patch16_224", timm_kwargs=shape, num_classes=10, preprocessing=steps)
    )


def write_images(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Smooth noise as JPEG files, 64 different ones in turn, all in one folder."""
    random, contents = np.random.default_rng(0), []
    for _ in range(64):
        coarse = Image.fromarray(random.integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8))
        coarse.resize(size, Image.Resampling.BICUBIC).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        contents.append(jpeg.getvalue())
    folder.mkdir()
    for number in range(count):
        (folder / f"IMG_{number:06}.jpg").write_bytes(contents[number % len(contents)])
    return folder


@torch.inference_mode()
def bare_loop(model: Classifier, paths: list[Path]) -> None:
    """timm's transform and the network, at classify's batch size. It checks and writes nothing."""
    steps, network, batch = model.spec.preprocessing, model.network.eval(), ClassifyConfig().batch_size
    transform = create_transform(steps.img_size, interpolation=steps.interpolation, crop_pct=steps.crop_pct)
    for start in range(0, len(paths), batch):
        images = [transform(Image.open(path).convert("RGB")) for path in paths[start : start + batch]]
        network(torch.stack(images)).argmax(1)


def _rate(what: str, model: Classifier, folder: Path) -> tuple[Figure, int]:
    """The bare loop does half of the images before the command and half after, as speeds drift."""
    paths = sorted(folder.iterdir())

    def bare_seconds(half: list[Path]) -> float:
        start = time.perf_counter()
        bare_loop(model, half)
        return (time.perf_counter() - start) / len(half)

    before, (rate, peak), after = (
        bare_seconds(paths[::2]),
        _classify(model, folder),
        bare_seconds(paths[1::2]),
    )
    ratio = rate * mean([before, after])
    verdict = f"at least {LEAST_RATIO}: {'met' if ratio >= LEAST_RATIO else 'MISSED'}"
    return Figure(what, f"{rate:,.1f} images/s", f"{ratio:.2f} × a bare loop", verdict), peak


def _classify(model: Classifier, folder: Path) -> tuple[float, int]:
    """The command's rate, with its listing, table and pictures but not its start, and its peak bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        save_checkpoint(checkpoint := Path(scratch, "model.ckpt"), model)
        keys = [f"checkpoint={checkpoint}", f"dataset.root={folder}", f"hydra.run.dir={scratch}/run"]
        command = [sys.executable, "-m", "vitlab", "+experiment=classify", "trainer.accelerator=cpu", *keys]
        _, peak = seconds_and_peak_bytes(command)
        return json.loads(Path(scratch, "run/result.json").read_text())["metrics"]["images_per_second"], peak
