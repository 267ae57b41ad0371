"""Generated pictures of one bright object on dim clutter. The class is the object's shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from vitlab.data.imageset import EIGHT_BITS, ImageSet, digest_of
from vitlab.data.source import SPLITS, Split
from vitlab.data.store import Store
from vitlab.data.streams import stream

SIZE = 64
COUNTS: dict[Split, int] = {"train": 6000, "val": 600, "test": 1200}
_REVISION = 1  # part of the fingerprint: raise it when the pictures change
_CLUTTER = 12

# Which points belong to each shape, in coordinates where it spans -1 to 1 and y points down.
_INSIDE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "bar": lambda x, y: (abs(x) <= 1) & (abs(y) <= 0.3),
    "cross": lambda x, y: (np.maximum(abs(x), abs(y)) <= 1) & (np.minimum(abs(x), abs(y)) <= 0.25),
    "disc": lambda x, y: np.hypot(x, y) <= 1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.8) <= 0.2,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) <= 1,
    "triangle": lambda x, y: (y <= 1) & (2 * abs(x) <= y + 1),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Shapes(ImageSet):
    """Synthetic pictures of shapes. Each picture depends on the seed, the split and its key alone."""

    seed: int
    split: Split
    synthetic = True

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self._draw(index)[0])

    def mask(self, index: int) -> np.ndarray:
        """Return the object's pixels: bool [SIZE, SIZE]."""
        return self._draw(index)[1]

    def content(self, index: int) -> tuple[int, int]:
        """Return the image's digest and largest value, without drawing it."""
        return digest_of(repr([*self._content(), self.keys[index]]).encode()), EIGHT_BITS

    def _content(self) -> list[object]:
        return ["shapes", _REVISION, self.seed, self.split]

    def _draw(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        key = self.keys[index]
        random = stream(self.seed, "shapes", SPLITS.index(self.split), key)
        pixels = np.full((SIZE, SIZE, 3), random.uniform(10, 70, 3))
        corners, extents = random.integers(0, SIZE, (_CLUTTER, 2)), random.integers(2, 12, (_CLUTTER, 2))
        for (top, left), (height, width) in zip(corners, extents, strict=True):
            pixels[top : top + height, left : left + width] = random.uniform(0, 140, 3)

        radius = random.uniform(0.22, 0.32) * SIZE
        centre_y, centre_x = random.uniform(radius + 1, SIZE - radius - 2, 2)
        y, x = np.ogrid[:SIZE, :SIZE]
        inside = list(_INSIDE.values())[key % len(_INSIDE)]
        mask = inside((x - centre_x) / radius, (y - centre_y) / radius)
        pixels[mask] = random.uniform(150, 255, 3)
        pixels += random.normal(0, 6, pixels.shape)
        return pixels.clip(0, 255).astype(np.uint8), mask


def generate(split: Split, seed: int) -> Shapes:
    keys = tuple(range(COUNTS[split]))
    return Shapes(
        seed=seed,
        split=split,
        keys=keys,
        labels=tuple(key % len(_INSIDE) for key in keys),
        classes=tuple(_INSIDE),
        cropped=True,  # a crop could cut the object, and would no longer match its mask
        notes=(f"The {len(keys):,} {split} images are synthetic shapes, not photographs.",),
    )


class ShapeStore(Store):
    splits = SPLITS
    description = "shapes has training, validation and test images"

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def read(self, split: Split) -> ImageSet:
        return generate(split, self.seed)
