"""What a proxy's function is given beside the network."""

from dataclasses import dataclass

from torch import Tensor

from vitlab.spaces.architecture import Architecture


@dataclass(frozen=True, eq=False)
class ProxyBatch:
    arch: Architecture
    images: Tensor  # [inputs, 3, size, size], normalised, on the network's device
    labels: Tensor | None = None  # [inputs]
    seed: int = 0
    variant: str | None = None
    batch_size: int = 8  # images that one pass should hold at most; it must not change the score
