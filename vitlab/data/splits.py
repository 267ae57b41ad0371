"""Open one split of a source."""

import os
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from vitlab.data import shapes
from vitlab.data.chaoyang import Chaoyang
from vitlab.data.decoding import UnreadableImageError
from vitlab.data.folders import ImageFolder
from vitlab.data.imageset import FileSet, ImageSet
from vitlab.data.notes import counted, listed
from vitlab.data.source import GENERATED_NAMES, SPLITS, Source, Split
from vitlab.data.store import Store
from vitlab.data.streams import stream
from vitlab.errors import VitlabError, unknown_name


def available_splits(source: Source) -> tuple[Split, ...]:
    """The splits that `open_split` offers. It reads no images and downloads nothing."""
    if source.name == "gaussian":
        return ()
    return SPLITS if source.name == "shapes" else _available(source, _store(source))


def open_split(source: Source, split: Split, seed: int) -> ImageSet:
    """One split, in a fixed order. Under one seed, `train` and `val` never share an image."""
    if split not in SPLITS:
        raise VitlabError(unknown_name("split", split, SPLITS))
    if source.name == "gaussian":
        raise VitlabError(
            "dataset: gaussian images have no labels and serve proxies only; use dataset=shapes for "
            "generated labelled images, or dataset=folder for your own"
        )
    if source.name == "shapes":
        return shapes.generate(split, seed)
    images = _read(source, _store(source), split, seed)
    # After the hold-out, so that a damaged file moves no other image between the splits.
    return _readable(images) if source.skip_unreadable and isinstance(images, FileSet) else images


def open_for_probing(source: Source, seed: int) -> ImageSet:
    """The training split or, failing that, the next best images. None is checked for being readable."""
    if source.name in GENERATED_NAMES:
        return open_split(source, "train", seed)
    store = _store(source)
    if (images := store.unlabelled()) is not None:
        return images
    split = store.splits[0]
    return _read(source, store, split, seed).as_training_images(split)


def _store(source: Source) -> Store:
    # timm and torchvision take seconds to import, so only the sources that need them do.
    if source.name in ("imagenet", "imagenet_c"):
        from vitlab.data.imagenet import ImageNet, ImageNetC

        return ImageNet(source) if source.name == "imagenet" else ImageNetC(source)
    if source.name in ("cifar10", "cifar100", "flowers"):
        from vitlab.data.downloadable import Cifar, Flowers

        return Flowers(source) if source.name == "flowers" else Cifar(source)
    return Chaoyang(source) if source.name == "chaoyang" else ImageFolder(source)


def _holds_out(source: Source, store: Store) -> bool:
    return "train" in store.splits and "val" not in store.splits and source.val_fraction > 0


def _available(source: Source, store: Store) -> tuple[Split, ...]:
    return tuple(s for s in SPLITS if s in store.splits or (s == "val" and _holds_out(source, store)))


def _read(source: Source, store: Store, split: Split, seed: int) -> ImageSet:
    available = _available(source, store)
    if split not in available:
        unheld = split == "val" and "train" in available
        cause = "dataset.val_fraction is 0" if unheld else store.description
        raise VitlabError(
            f"dataset: there is no {split} split, as {cause}; "
            f"available splits: {', '.join(available) or 'none'}"
        )
    if split == "test" or not _holds_out(source, store):
        return store.read(split)

    pool = store.read("train")
    held = _validation_indices(pool.labels, source.val_fraction, seed)
    if split == "val" and not held:
        raise VitlabError(
            "dataset: no validation images can be held out, as no class has two training images; "
            "add images, or set dataset.val_fraction=0"
        )
    chosen = [index for index in range(len(pool)) if (index in held) == (split == "val")]
    return replace(pool.subset(chosen), held_out=split == "val").noting(
        f"Held out {len(held):,} of {counted(len(pool), 'training image')} for validation "
        f"(stratified, seed {seed})."
    )


def _validation_indices(labels: tuple[int, ...], fraction: float, seed: int) -> set[int]:
    """A share of each class: at least one image, but never its last."""
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    held: set[int] = set()
    for label, indices in members.items():
        count = min(max(1, round(fraction * len(indices))), len(indices) - 1)
        held.update(stream(seed, "validation", label).permutation(indices)[:count].tolist())
    return held


def _readable(images: FileSet) -> FileSet:
    """Only decoding shows that a file is cut short, and a set's length must be known before an epoch."""
    verdicts: list[bool] = []
    # The threads' own warning filters interleave; the outer block puts the caller's back.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(images), 4096):  # a future for each of a million files would take gigabytes
            verdicts += pool.map(partial(_decodes, images), range(len(images))[start : start + 4096])
    skipped = [images.keys[index] for index, good in enumerate(verdicts) if not good]
    if len(skipped) == len(images):
        raise VitlabError(f"{images.root}: none of this split's images is readable: {listed(skipped)}")
    if not skipped:
        return images
    return images.subset([index for index, good in enumerate(verdicts) if good]).noting(
        f"Warning: skipped {counted(len(skipped), 'unreadable image')} in {images.root}: {listed(skipped)}."
    )


def _decodes(images: FileSet, index: int) -> bool:
    try:
        images.image(index)
    except UnreadableImageError:
        return False
    return True
