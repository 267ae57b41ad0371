"""Images cross to a device as bytes, a quarter of their size as floats, and are normalised there."""

from collections.abc import Sequence

import torch
from torch import Tensor


def beside(constant: Tensor, other: Tensor) -> Tensor:
    """Return `constant` on the device of `other`. A plain `to` would wait for a GPU to empty its queue."""
    return constant.to(other.device, non_blocking=other.is_cuda)


def normalised(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Return float32 from uint8 [..., channels, height, width], on the same device."""
    centre, scale = (beside(torch.tensor(values)[:, None, None], pixels) for values in (mean, std))
    values = pixels.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return values.div_(255).sub_(centre).div_(scale)


class Pixels:
    """A batch of uint8 images for a GPU. `to(device)`, which Lightning calls too, normalises them there."""

    def __init__(self, values: Tensor, mean: Sequence[float], std: Sequence[float]) -> None:
        self.values, self.mean, self.std = values, mean, std

    def to(self, device: torch.device) -> Tensor:
        return normalised(self.values.to(device, non_blocking=True), self.mean, self.std)

    def pin_memory(self) -> "Pixels":
        return Pixels(self.values.pin_memory(), self.mean, self.std)

    def clone(self) -> "Pixels":
        return Pixels(self.values.clone(), self.mean, self.std)
