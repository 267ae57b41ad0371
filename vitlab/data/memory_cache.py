"""Small pictures are decoded once: reading one costs a good part of a small network's step."""

from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from vitlab.data.imageset import ArraySet, ImageSet
from vitlab.data.own import DatasetImages

MEMORY_BYTES = 256 * 2**20  # for one set in one process
_BYTES_PER_PIXEL = 4  # Pillow pads RGB


@dataclass(frozen=True, eq=False, kw_only=True)
class CachedSet(ImageSet):
    """Images that are kept in memory once decoded.

    The keys are indices of `source`. A picture is kept if it fits its equal share of the memory.
    """

    source: ImageSet
    _kept: dict[int, Image.Image] = field(default_factory=dict, repr=False)

    def image(self, index: int) -> Image.Image:
        key = self.keys[index]
        if (image := self._kept.get(key)) is None:
            image = self.source.image(key)
            if image.width * image.height * _BYTES_PER_PIXEL * len(self.source) <= MEMORY_BYTES:
                self._kept[key] = image
        return image

    def _content(self) -> Any:
        return self.source.fingerprint


def with_memory_cache(images: ImageSet) -> ImageSet:
    """Return the same images, kept in memory once they are decoded."""
    if isinstance(images, ArraySet | CachedSet | DatasetImages):
        return images
    keys = tuple(range(len(images)))
    return CachedSet(
        source=images, keys=keys, labels=images.labels, classes=images.classes, cropped=images.cropped
    )
