"""Runs AutoFormer sublayers as slices of one supernet."""

from torch import Tensor

from vitlab.models.autoformer import AutoFormer
from vitlab.models.features import Tap
from vitlab.proxies.sublayers import Sublayer


class AutoFormerRunner:
    def __init__(self, supernet: AutoFormer) -> None:
        self.supernet = supernet

    def __call__(self, sublayer: Sublayer, x: Tensor, tap: Tap) -> Tensor:
        if sublayer.kind == "stem":
            return self.supernet.embed(x, sublayer.width, tap)
        if sublayer.kind == "norm":
            return self.supernet.final_norm(x, tap)
        block = self.supernet.block(sublayer.block)
        if sublayer.kind == "attention":
            return block.attention(x, sublayer.size, self.supernet.grid, tap)
        return block.mlp(x, sublayer.size, tap)
