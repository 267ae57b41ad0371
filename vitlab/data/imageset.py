"""Labelled images, decoded one at a time."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from vitlab.data.decoding import read_image, read_pixels
from vitlab.data.notes import counted, listed
from vitlab.storage.checksums import value_sha256

# `peak` is the highest value in a 16-bit file, hot pixels aside, and otherwise one of the two constants.
CONTENT = np.dtype([("digest", "<u8"), ("peak", "<i4")])
EIGHT_BITS, UNREADABLE = -1, -2


def digest_of(*parts: Any) -> int:
    """Return 64 bits of the SHA-256 of some buffers."""
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return int.from_bytes(checksum.digest()[:8], "little")


def pixel_content(pixels: np.ndarray) -> tuple[int, int]:
    """Return the digest and largest value of a picture's pixels, whatever its format and metadata."""
    digest = digest_of(repr(pixels.shape).encode(), np.ascontiguousarray(pixels).data)
    if pixels.dtype != np.uint16:
        return digest, EIGHT_BITS
    return digest, int(np.quantile(pixels, 0.999, method="higher"))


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
    has_stated_order: bool = False  # the user gave the order of the classes
    bit_depth: int = 16  # how many bits of a 16-bit file's values are in use
    contents: np.ndarray | None = field(default=None, repr=False)  # [images] of CONTENT, once they are read
    synthetic: ClassVar[bool] = False

    @abstractmethod
    def image(self, index: int) -> Image.Image: ...

    @abstractmethod
    def _content(self) -> Any:
        """Return plain values that change when the pixels do."""

    def content(self, index: int) -> tuple[int, int]:
        """Return one image's digest and peak."""
        return pixel_content(np.asarray(self.image(index)))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return self.image(index), self.labels[index]

    def __iter__(self) -> Iterator[tuple[Image.Image, int]]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def fingerprint(self) -> str:
        """Return a checksum of the images' identities, their labels and the classes. It decodes nothing."""
        return value_sha256([self.keys, self.labels, self.classes, self._content(), *self._scale()])

    def _scale(self) -> list[int]:
        return [] if self.bit_depth == 16 else [self.bit_depth]

    @property
    def identity(self) -> str:
        """Return a checksum like `fingerprint` that a copy of the files shares.

        A run can therefore continue elsewhere.
        """
        return self.fingerprint

    def in_words(self, split: str) -> str:
        """Return a description such as `600 synthetic validation images`."""
        kind = {"train": "training ", "val": "validation ", "test": "test "}.get(split, "")
        return counted(len(self), f"synthetic {kind}image" if self.synthetic else f"{kind}image")

    def census(self, split: str) -> str:
        """Return a sentence with the number of images in each class."""
        counts = sorted(Counter(self.labels).items())
        each = listed((f"{self.classes[label]} {count:,}" for label, count in counts), limit=20)
        return f"Found {self.in_words(split)} in {counted(len(counts), 'class')}: {each}."

    def subset(self, indices: Sequence[int]) -> Self:
        keys, labels = (tuple(values[index] for index in indices) for values in (self.keys, self.labels))
        contents = None if self.contents is None else self.contents[list(indices)]
        return replace(self, keys=keys, labels=labels, contents=contents)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def as_training_images(self, split: str) -> Self:
        """Return the images for use in place of training images, with a note if `split` is another one."""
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
        return read_image(self.path(index), self.bit_depth)

    def content(self, index: int) -> tuple[int, int]:
        return pixel_content(read_pixels(self.path(index)))

    @property
    def identity(self) -> str:
        sizes = [stamp and stamp[0] for stamp in self._content()]
        return value_sha256([self.keys, self.labels, self.classes, sizes, *self._scale()])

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
