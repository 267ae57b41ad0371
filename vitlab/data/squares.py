"""Pictures decoded and resized once, and kept in a file, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from timm.data.transforms import ResizeKeepRatio
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, center_crop, resize

from vitlab.data.imageset import FileSet, ImageSet
from vitlab.errors import VitlabError

_CHUNK = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class ResizedSet(ImageSet):
    """Each key is a picture's offset in the file `path`, its height and its width."""

    path: Path
    origin: str = field(repr=False)

    def pixels(self, index: int) -> np.ndarray:
        """uint8 [height, width, 3]."""
        offset, height, width = self.keys[index]
        return np.fromfile(self.path, np.uint8, 3 * height * width, offset=offset).reshape(height, width, 3)

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels(index))

    def batches(
        self, mean: Sequence[float], std: Sequence[float], size: int, device: torch.device | str = "cpu"
    ) -> Iterator[Tensor]:
        """Yield normalised images on `device` in order, grey for one `mean`. All must have one size."""
        centre, scale = (255 * torch.tensor(values, device=device)[:, None, None] for values in (mean, std))
        read = self.pixels if len(mean) == 3 else lambda index: grey_pixels(self.image(index))
        for start in range(0, len(self), size):
            pixels = np.stack([read(index) for index in range(len(self))[start : start + size]])
            yield (torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) - centre) / scale

    def _content(self) -> Any:
        return self.origin


def grey_pixels(picture: Image.Image) -> np.ndarray:
    """Return uint8 [height, width, 1]."""
    return np.asarray(picture.convert("L"))[..., None]


def _written(images: ImageSet, change: Callable[[Image.Image], Image.Image], path: Path) -> ResizedSet:
    """Write each picture to `path`, after `change`."""
    # A user's own Dataset may not be safe to read from several threads.
    threads = torch.get_num_threads() if isinstance(images, FileSet | ResizedSet) else 1
    keys = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(images), _CHUNK):
                chunk = range(len(images))[start : start + _CHUNK]
                for picture in pool.map(lambda index: change(images.image(index)), chunk):
                    keys.append((file.tell(), picture.height, picture.width))
                    file.write(picture.tobytes())
    except OSError as error:
        raise VitlabError(f"{path}: cannot be written: {error.strerror}") from error
    return ResizedSet(
        keys=tuple(keys),
        labels=images.labels,
        classes=images.classes,
        cropped=True,
        path=path,
        origin=path.name,
    )


def _shrunk(side: int, is_square: bool, picture: Image.Image) -> Image.Image:
    """Return the picture with a shorter side of at most `side`: its central square, or all of it."""
    shrunk = resize(picture, side := min(side, *picture.size), InterpolationMode.BICUBIC)
    return center_crop(shrunk, side) if is_square else shrunk


def _centre(size: int | tuple[int, int], crop_pct: float, picture: Image.Image) -> Image.Image:
    """Return the picture's centre, resized as evaluation does it."""
    if isinstance(size, int):
        return center_crop(resize(picture, int(size / crop_pct), InterpolationMode.BICUBIC), size)
    return center_crop(ResizeKeepRatio([int(side / crop_pct) for side in size], 0, "bicubic")(picture), size)


class Resizer:
    """Gives a set's pictures at any size up to `largest`.

    The originals are decoded once for all square sizes, and once for all others.
    """

    def __init__(self, images: ImageSet, largest: int, folder: Path) -> None:
        self.images, self.largest, self.folder = images, largest, folder
        self._made: dict[str, ResizedSet] = {}

    def at(self, size: int | tuple[int, int], crop_pct: float = 1) -> ResizedSet:
        is_square = isinstance(size, int)
        shrink = partial(_shrunk, self.largest, is_square)
        decoded = self._once("decoded" if is_square else "uncropped", self.images, shrink)
        return self._once(f"{size}-{crop_pct:g}", decoded, partial(_centre, size, crop_pct))

    def _once(self, name: str, images: ImageSet, change: Callable[[Image.Image], Image.Image]) -> ResizedSet:
        if name not in self._made:
            self._made[name] = _written(images, change, self.folder / name)
        return self._made[name]

    def part(self, indices: Sequence[int], name: str) -> "Resizer":
        """Return a resizer of some of the pictures."""
        return Resizer(self.images.subset(indices), self.largest, self.folder / name)
