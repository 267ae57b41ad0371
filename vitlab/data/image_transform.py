"""From a picture to a model's input, as in an evaluation."""

from collections.abc import Sequence

import torch
from PIL import Image
from timm.data.transforms_factory import create_transform
from torch import Tensor

from vitlab.data.decoding import as_read


class ImageTransform:
    """Its two steps are also offered apart: normalising a whole batch is faster, and on a GPU much faster."""

    def __init__(
        self,
        *,
        img_size: int | tuple[int, int],
        mean: Sequence[float],
        std: Sequence[float],
        crop_pct: float,
        interpolation: str,
        crop_mode: str,
        bit_depth: int | None = None,
    ) -> None:
        self.mean, self.std = (torch.tensor(values)[:, None, None] for values in (mean, std))
        self.bit_depth = bit_depth or 16
        self._crop = create_transform(
            img_size,
            mean=tuple(mean),  # the colour of any border
            interpolation=interpolation,
            crop_pct=crop_pct,
            crop_mode=crop_mode,
            normalize=False,
        )

    def __call__(self, image: Image.Image) -> Tensor:
        """Return [channels, height, width] from a PIL image of any mode, turned upright."""
        return self.normalised(self.pixels(as_read(image, self.bit_depth)))

    def pixels(self, rgb: Image.Image) -> Tensor:
        """Return the resized and cropped image: uint8 [channels, height, width]."""
        return self._crop(rgb.convert("L") if len(self.mean) == 1 else rgb)

    def normalised(self, pixels: Tensor) -> Tensor:
        values = pixels.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        return values.div_(255).sub_(self.mean.to(pixels.device)).div_(self.std.to(pixels.device))
