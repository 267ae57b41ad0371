"""Runs AutoFormer sublayers as slices of one supernet."""

import torch
from torch import Tensor, nn

from vitlab.models.autoformer import Attention, AutoFormer, Block
from vitlab.models.features import Tap
from vitlab.proxies.products import fastest_linear
from vitlab.proxies.sublayers import Sublayer


class AutoFormerRunner:
    def __init__(self, supernet: AutoFormer, device: torch.device) -> None:
        """Takes `supernet` over and changes it."""
        for layer in supernet.modules():
            if isinstance(layer, nn.Linear) and not layer.bias.any():
                layer.register_parameter("bias", None)  # adding zeros would cost a pass over each output
            if isinstance(layer, Attention | Block):
                layer.linear = fastest_linear(device)
        self.supernet = supernet.to(device).eval().requires_grad_(False)

    def __call__(self, sublayer: Sublayer, x: Tensor, tap: Tap) -> Tensor:
        if sublayer.kind == "stem":
            return self.supernet.embed(x, sublayer.width, tap)
        if sublayer.kind == "norm":
            return self.supernet.final_norm(x, tap)
        block = self.supernet.block(sublayer.block)
        if sublayer.kind == "attention":
            return block.attention(x, sublayer.size, self.supernet.grid, tap)
        return block.mlp(x, sublayer.size, tap)
