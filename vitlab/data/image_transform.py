"""From a picture to a model's input, as in an evaluation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from PIL import Image
from torch import Tensor

from vitlab.data.decoding import as_read
from vitlab.data.evaluation import eval_transform
from vitlab.data.pixels import normalised


class ImageTransform:
    """`eval_transform` in two steps, since normalising a whole batch on its device is faster."""

    def __init__(
        self, *, mean: Sequence[float], std: Sequence[float], bit_depth: int | None = None, **steps: Any
    ) -> None:
        self._steps = {"mean": mean, "std": std, **steps}
        self.mean, self.std = mean, std
        self.bit_depth = bit_depth or 16

    @cached_property
    def pixels(self) -> Callable[[Image.Image], Tensor]:
        """Resizes and crops an RGB image to uint8 [channels, height, width]. It waits to import timm."""
        return eval_transform(normalize=False, **self._steps)

    def __call__(self, image: Image.Image) -> Tensor:
        """Return [channels, height, width] from a PIL image of any mode, turned upright."""
        return self.normalised(self.pixels(as_read(image, self.bit_depth)))

    def normalised(self, pixels: Tensor) -> Tensor:
        return normalised(pixels, self.mean, self.std)
