"""What AutoFormer's networks offer the rest of vitlab."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from vitlab.models.autoformer.compiled_attention import fastest_grid_attention
from vitlab.models.autoformer.modules import Attention, AutoFormer, Block, sublayer_path
from vitlab.models.family import Imported, Networks
from vitlab.models.features import Tap
from vitlab.models.portable.forms import InexpressibleError
from vitlab.models.products import fastest_linear
from vitlab.models.sublayers import Path, Runner, Sublayer
from vitlab.models.weight_files import Weights
from vitlab.spaces.autoformer.architecture import AutoFormerArch, VitBenchArch, enclosing_arch

PUBLISHED_GRID = 14


class AutoFormerNetworks(Networks):
    has_all_features = needs_one_geometry = True

    def build(self, arch: AutoFormerArch, seed: int) -> AutoFormer:
        return AutoFormer(arch, seed=seed)

    def add_drop_path(self, network: nn.Module, rate: float) -> bool:
        from timm.layers import DropPath  # timm takes seconds to import, and scoring never needs it

        later = self.blocks(network)[1:]
        for index, block in enumerate(later, 1):
            block.drop_path = DropPath(rate * index / len(later))
        return True

    def head_keys(self, arch: AutoFormerArch) -> tuple[str, ...]:
        return ("head.",)

    def portable(self, network: nn.Module, arch: AutoFormerArch) -> NoReturn:
        if isinstance(arch, VitBenchArch):
            raise InexpressibleError("blocks that each choose their own heads and MLP width")
        raise InexpressibleError("AutoFormer's relative position tables on keys and values")

    def recognises(self, stored: Weights) -> bool:
        return any(
            key.startswith("patch_embed_super.") or ".rel_pos_embed_k." in key for key in stored.tensors
        )

    def read(self, stored: Weights, stated: AutoFormerArch | None, **options: str) -> Imported:
        from vitlab.models.autoformer.reading import read_autoformer  # SciPy is slow to import

        if isinstance(stated, VitBenchArch):  # its shapes do not show its heads
            return super().read(stored, stated)
        return read_autoformer(stored, options["qkv_order"])

    def sublayers(self, arch: AutoFormerArch) -> Path:
        return sublayer_path(arch)

    def run(self, network: AutoFormer, sublayers: Sequence[Sublayer], x: Tensor, tap: Tap) -> Tensor:
        return network.run(sublayers, x, tap)

    def runner(self, largest: AutoFormerArch, seed: int, supernet: Any, device: torch.device) -> Runner:
        """Return a function that runs any sublayer, as a slice of one network."""
        network = AutoFormer(largest, seed=seed) if supernet is None else deepcopy(supernet)
        for layer in network.modules():
            if isinstance(layer, nn.Linear) and not layer.bias.any():
                layer.register_parameter("bias", None)  # adding zeros would cost a pass over each output
            if isinstance(layer, Attention | Block):
                layer.linear = fastest_linear(device)
        if not isinstance(largest, VitBenchArch):
            network.grid = fastest_grid_attention(largest.grids[0], device)
        network.to(device).eval().requires_grad_(False)
        return lambda sublayer, x, tap: network.run([sublayer], x, tap)

    def ranks_in_bfloat16(self, arch: AutoFormerArch) -> bool:
        """It was measured on the published spaces, and smaller images gain little."""
        return not isinstance(arch, VitBenchArch) and arch.grids[0] >= PUBLISHED_GRID

    def maker(self, largest: AutoFormerArch, seed: int) -> Callable[[Any], nn.Module]:
        return AutoFormer(largest, seed=seed).extract  # slicing is cheaper than drawing

    def enclosing(self, archs: Sequence[AutoFormerArch]) -> AutoFormerArch:
        return enclosing_arch(archs)

    def shallowest(self, arch: AutoFormerArch) -> AutoFormerArch:
        heads, ratios = zip(*dict.fromkeys(arch.blocks), strict=True)
        return replace(arch, num_heads=heads, mlp_ratio=ratios)
