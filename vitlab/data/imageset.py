"""Labelled images, decoded one at a time."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from vitlab.data.decoding import read_image
from vitlab.data.notes import counted
from vitlab.storage.checksums import value_sha256


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSet(ABC):
    """A picklable sequence of (upright RGB image, label), usable as a map-style torch data set.

    `keys[i]` names image i within its source and `labels[i]` indexes `classes`. `notes` are sentences
    for the user. `cropped` says that the frame is final: evaluation should resize it and cut nothing off.
    """

    keys: tuple[Any, ...] = field(repr=False)
    labels: tuple[int, ...] = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    notes: tuple[str, ...] = ()
    cropped: bool = False
    held_out: bool = False  # drawn from the training images, by the seed and `val_fraction`
    synthetic: ClassVar[bool] = False

    @abstractmethod
    def image(self, index: int) -> Image.Image: ...

    @abstractmethod
    def _content(self) -> Any:
        """Plain values that change when the pixels do."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return self.image(index), self.labels[index]

    def __iter__(self) -> Iterator[tuple[Image.Image, int]]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the images' identities, their labels and the classes. It decodes nothing."""
        return value_sha256([self.keys, self.labels, self.classes, self._content()])

    @property
    def identity(self) -> str:
        """Like the fingerprint, but a copy of the files has the same, so a run can continue elsewhere."""
        return self.fingerprint

    def in_words(self, split: str) -> str:
        """Such as `600 synthetic validation images`."""
        kind = {"train": "training", "val": "validation"}.get(split, split)
        return counted(len(self), f"{'synthetic ' * self.synthetic}{kind} image")

    def subset(self, indices: Sequence[int]) -> Self:
        keys, labels = (tuple(values[index] for index in indices) for values in (self.keys, self.labels))
        return replace(self, keys=keys, labels=labels)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def as_training_images(self, split: str) -> Self:
        """With a note, where they are of another `split`."""
        if split == "train":
            return self
        return self.noting(f"There is no training split, so the {split} images are used.")


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSet(ImageSet):
    """Picture files. The keys are paths relative to `root`."""

    root: Path

    def path(self, index: int) -> Path:
        return self.root / self.keys[index]

    def image(self, index: int) -> Image.Image:
        return read_image(self.path(index))

    @property
    def identity(self) -> str:
        sizes = [stamp and stamp[0] for stamp in self._content()]
        return value_sha256([self.keys, self.labels, self.classes, sizes])

    def _content(self) -> list[tuple[int, int] | None]:
        return [_stamp(self.root / key) for key in self.keys]


@dataclass(frozen=True, eq=False, kw_only=True)
class ArraySet(ImageSet):
    """Pictures in memory. The keys are rows of `pixels`, which is uint8 [images, height, width, 3]."""

    pixels: np.ndarray = field(repr=False)

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[self.keys[index]])

    def _content(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None  # reading it will name the file and the cause
    return status.st_size, status.st_mtime_ns
