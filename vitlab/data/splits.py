"""A source's splits as they are stored, with validation images held out where it has none."""

from collections import defaultdict
from functools import cache

import numpy as np

from vitlab.data import shapes
from vitlab.data.chaoyang import Chaoyang
from vitlab.data.class_order import in_stated_order
from vitlab.data.contents import digests, readable, with_contents
from vitlab.data.folders import ImageFolder
from vitlab.data.imageset import ImageSet
from vitlab.data.notes import counted
from vitlab.data.source import SPLITS, Source, Split
from vitlab.data.store import Store
from vitlab.data.streams import stream
from vitlab.errors import VitlabError, unknown_name


class SplitReader:
    """Scans a source once. Under one seed, `train` and `val` never share a file."""

    def __init__(self, source: Source, seed: int) -> None:
        self.source, self.seed, self.store = source, seed, _store(source, seed)
        stored = self.store.splits
        self.holds_out = "train" in stored and "val" not in stored and source.val_fraction > 0
        self.available = tuple(s for s in SPLITS if s in stored or (s == "val" and self.holds_out))
        self.stored = cache(self._stored)
        self.surveyed = cache(lambda split: with_contents(self.stored(split)))

    def _stored(self, split: Split) -> ImageSet:
        """Return all of a split as the source has it, before any image is held out."""
        images = self.store.read(split)
        if self.source.classes is not None:
            images = in_stated_order(images, self.source.classes)
        return images.noting(images.census(split))

    def read(self, split: Split, *, survey: bool = False, seen: np.ndarray | None = None) -> ImageSet:
        """Return one split, in a fixed order. With `survey` it has its `contents`.

        No image whose digest is in `seen` is held out for validation.
        """
        if split not in SPLITS:
            raise VitlabError(unknown_name("split", split, SPLITS))
        if split not in self.available:
            is_unheld = split == "val" and "train" in self.available
            cause = "dataset.val_fraction is 0" if is_unheld else self.store.description
            raise VitlabError(
                f"dataset: there is no {split} split, as {cause}; "
                f"available splits: {', '.join(self.available) or 'none'}"
            )
        whole = self.surveyed if survey else self.stored
        if split == "test" or not self.holds_out:
            return whole(split)

        pool = whole("train")
        if split == "val" and len(set(pool.labels)) == len(pool):
            raise VitlabError(
                "dataset: no validation images can be held out, as no class has two training images; "
                "add images, or set dataset.val_fraction=0"
            )
        is_seen = np.zeros(len(pool), bool) if seen is None else np.isin(digests(pool), seen)
        held = validation_indices(pool.labels, self.source.val_fraction, self.seed, is_seen)
        chosen = [index for index in range(len(pool)) if (index in held) == (split == "val")]
        return pool.subset(chosen).noting(
            f"Held out {len(held):,} of {counted(len(pool), 'training image')} for validation "
            f"(stratified, seed {self.seed})."
        )


def open_split(source: Source, split: Split, seed: int) -> ImageSet:
    """Return one split, without decoding its pictures. `held_out.py` opens those that figures come from."""
    images = SplitReader(source, seed).read(split)
    # After the hold-out, so that a damaged file moves no other image between the splits.
    return readable(images, skip=True) if source.skip_unreadable else images


def open_for_probing(source: Source, seed: int) -> ImageSet:
    """Return the training split or, failing that, the next best images. Some may be unreadable."""
    reader = SplitReader(source, seed)
    if (images := reader.store.unlabelled()) is not None:
        return images
    split = reader.store.splits[0]
    return reader.read(split).as_training_images(split)


def _store(source: Source, seed: int) -> Store:
    if source.name == "gaussian":
        raise VitlabError(
            "dataset: gaussian images have no labels and serve proxies only; use dataset=shapes for "
            "generated labelled images, or dataset=folder for your own"
        )
    if source.name == "shapes":
        return shapes.ShapeStore(seed)
    # timm and torchvision take seconds to import, so only the sources that need them do.
    if source.targets:
        from vitlab.data.own import own_store

        return own_store(source, seed)
    if source.name in ("imagenet", "imagenet_c"):
        from vitlab.data.imagenet import ImageNet, ImageNetC

        return ImageNet(source) if source.name == "imagenet" else ImageNetC(source)
    if source.name in ("cifar10", "cifar100", "flowers"):
        from vitlab.data.downloadable import Cifar, Flowers

        return Flowers(source) if source.name == "flowers" else Cifar(source)
    return Chaoyang(source) if source.name == "chaoyang" else ImageFolder(source)


def validation_indices(labels: tuple[int, ...], fraction: float, seed: int, is_seen: np.ndarray) -> set[int]:
    """A share of each class: at least one image, but never its last."""
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    held: set[int] = set()
    for label, indices in members.items():
        count = min(max(1, round(fraction * len(indices))), len(indices) - 1)
        order = stream(seed, "validation", label).permutation(indices)
        held.update(order[~is_seen[order]][:count].tolist())
    return held
