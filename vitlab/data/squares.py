"""Pictures decoded and resized once, and kept in a file, so that memory does not grow with their number."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, center_crop, resize

from vitlab.data.imageset import FileSet, ImageSet
from vitlab.errors import VitlabError

_CHUNK = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class SquareSet(ImageSet):
    """Each key is a picture's offset in the file `path`, and its side."""

    path: Path
    origin: str = field(repr=False)

    def pixels(self, index: int) -> np.ndarray:
        """uint8 [side, side, 3]."""
        offset, side = self.keys[index]
        return np.fromfile(self.path, np.uint8, 3 * side**2, offset=offset).reshape(side, side, 3)

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels(index))

    def batches(self, mean: Sequence[float], std: Sequence[float], size: int) -> Iterator[Tensor]:
        """Yield normalised images [batch, 3, side, side] in order. All must have one side."""
        centre, scale = (255 * torch.tensor(values)[:, None, None] for values in (mean, std))
        for start in range(0, len(self), size):
            pixels = np.stack([self.pixels(index) for index in range(len(self))[start : start + size]])
            yield (torch.from_numpy(pixels).permute(0, 3, 1, 2) - centre) / scale

    def _content(self) -> Any:
        return self.origin


def squares(
    images: ImageSet, side: int, path: Path, *, crop_pct: float = 1, enlarge: bool = True
) -> SquareSet:
    """Write the centre of each picture to `path`, resized as evaluation does it.

    Without `enlarge`, a picture that is smaller than `side` keeps its own scale.
    """
    # A user's own Dataset may not be safe to read from several threads.
    threads = torch.get_num_threads() if isinstance(images, FileSet | SquareSet) else 1
    keys, square = [], partial(_square, images, side, crop_pct, enlarge)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(images), _CHUNK):
                for picture in pool.map(square, range(len(images))[start : start + _CHUNK]):
                    keys.append((file.tell(), picture.width))
                    file.write(picture.tobytes())
    except OSError as error:
        raise VitlabError(f"{path}: cannot be written: {error.strerror}") from error
    return SquareSet(
        keys=tuple(keys),
        labels=images.labels,
        classes=images.classes,
        cropped=True,
        path=path,
        origin=path.name,
    )


def _square(images: ImageSet, side: int, crop_pct: float, enlarge: bool, index: int) -> Image.Image:
    picture = images.image(index)
    side = side if enlarge else min(side, *picture.size)
    return center_crop(resize(picture, int(side / crop_pct), InterpolationMode.BICUBIC), side)


class Resizer:
    """Gives a set's pictures at any size up to `largest`, from one decoding of the originals."""

    def __init__(self, images: ImageSet, largest: int, folder: Path) -> None:
        self.images, self.largest, self.folder = images, largest, folder
        self._made: dict[tuple[int, float] | None, SquareSet] = {}

    def at(self, size: int, crop_pct: float = 1) -> SquareSet:
        if not self._made:
            self._made[None] = squares(self.images, self.largest, self.folder / "decoded", enlarge=False)
        if (size, crop_pct) not in self._made:
            path = self.folder / f"{size}-{crop_pct:g}"
            self._made[size, crop_pct] = squares(self._made[None], size, path, crop_pct=crop_pct)
        return self._made[size, crop_pct]

    def part(self, indices: Sequence[int], name: str) -> "Resizer":
        """Return a resizer of some of the pictures."""
        return Resizer(self.images.subset(indices), self.largest, self.folder / name)
