"""PiT (Heo et al., 2021): timm's network, and its sublayers one at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import Attention, Mlp
from timm.models.pit import ConvEmbedding, Pooling, PoolingVisionTransformer
from torch import Tensor, nn

from vitlab.models.family import Imported, Networks
from vitlab.models.features import Tap, tap_qkv
from vitlab.models.pit.reading import is_pit, read_pit
from vitlab.models.portable.forms import TimmNetwork
from vitlab.models.seeding import seed_weights
from vitlab.models.sublayers import Path, Runner, Sublayer, staged_path
from vitlab.models.weight_files import Weights
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.pit.architecture import PitArch
from vitlab.spaces.shapes import block_shapes

KEPT_PARTS = 400  # about 0.6 GB in the bundled space; drawing a part costs more than running it
EPSILON = 1e-6  # of timm's LayerNorms


class PitNetworks(Networks):
    has_all_features = needs_one_geometry = True

    def build(self, arch: PitArch, seed: int) -> nn.Module:
        network = PoolingVisionTransformer(**_timm_arguments(arch), num_classes=arch.geometry.num_classes)
        seed_weights(network, seed, normal_linears=False)
        return network

    def head_keys(self, arch: PitArch) -> tuple[str, ...]:
        return ("head.",)

    def portable(self, network: nn.Module, arch: PitArch) -> TimmNetwork:
        return TimmNetwork("pit_s_224", _timm_arguments(arch), dict(network.state_dict()))

    def recognises(self, stored: Weights) -> bool:
        return is_pit(stored)

    def read(self, stored: Weights, stated: PitArch | None, **options: str) -> Imported:
        return read_pit(stored, stated)

    def sublayers(self, arch: PitArch) -> Path:
        return staged_path(block_shapes(arch), arch.depths, arch.geometry.num_classes)

    def run(self, network: nn.Module, sublayers: Sequence[Sublayer], x: Tensor, tap: Tap) -> Tensor:
        for sublayer in sublayers:
            x = _run(sublayer, network.get_submodule(_place(sublayer)), x, tap)
        return x

    def runner(self, largest: PitArch, seed: int, supernet: Any, device: torch.device) -> Runner:
        """Return a function that runs any sublayer.

        PiT has no supernet, so each sublayer's weights are drawn from its place and shape.
        """

        @lru_cache(KEPT_PARTS)
        def part(sublayer: Sublayer) -> nn.Module:
            with torch.device("meta"):  # PyTorch's own initialisation would only be overwritten
                layers = _layers(sublayer, largest.geometry)
            seed_weights(layers.to_empty(device="cpu"), seed, normal_linears=False, prefix=_place(sublayer))
            return layers.to(device).eval()

        return lambda sublayer, x, tap: _run(sublayer, part(sublayer), x, tap)

    def shallowest(self, arch: PitArch) -> PitArch:
        return replace(arch, depths=(1, 1, 1))


def _timm_arguments(arch: PitArch) -> dict[str, Any]:
    return {
        "img_size": arch.geometry.img_size,
        "patch_size": arch.geometry.patch_size,
        "stride": arch.geometry.patch_size // 2,
        "base_dims": [arch.base_dim] * len(arch.depths),
        "depth": list(arch.depths),
        "heads": list(arch.num_heads),
        "mlp_ratio": arch.mlp_ratio,
    }


def _place(sublayer: Sublayer) -> str:
    """Return the name of the module that holds the sublayer's layers in timm's network."""
    if sublayer.is_in_block:
        return f"transformers.{sublayer.stage}.blocks.{sublayer.block}"
    return f"transformers.{sublayer.stage}" if sublayer.kind == "pool" else ""


def _layers(sublayer: Sublayer, geometry: Geometry) -> nn.Module:
    """Return a module with only the sublayer's layers, under timm's names."""
    part, width, size, patch = nn.Module(), sublayer.width, sublayer.size, geometry.patch_size
    match sublayer.kind:
        case "stem":
            part.patch_embed = embed = ConvEmbedding(3, width, geometry.img_size, patch, patch // 2)
            part.pos_embed = nn.Parameter(torch.empty(1, width, embed.height, embed.width))
            part.cls_token = nn.Parameter(torch.empty(1, 1, width))
        case "pool":
            part.pool = Pooling(size, width, stride=2)
        case "attention":
            part.norm1, part.attn = nn.LayerNorm(width, EPSILON), Attention(width, size, qkv_bias=True)
        case "mlp":
            part.norm2, part.mlp = nn.LayerNorm(width, EPSILON), Mlp(width, size)
        case "norm":
            part.norm = nn.LayerNorm(width, EPSILON)
        case "head":
            part.head = nn.Linear(size, width)
    return part


def _run(sublayer: Sublayer, part: Any, x: Tensor, tap: Tap) -> Tensor:
    """Run a sublayer on [batch, tokens, width]. Threads share `part`, so hooks cannot give its features."""
    match sublayer.kind:
        case "stem":
            patches = part.patch_embed(x)
            tap("ep", patches.flatten(2).mT)
            x = torch.cat(
                [part.cls_token.expand(len(x), -1, -1), (patches + part.pos_embed).flatten(2).mT], 1
            )
        case "pool":
            side = math.isqrt(x.shape[1] - 1)
            patches, cls_token = part.pool(x[:, 1:].mT.unflatten(2, (side, side)), x[:, :1])
            x = torch.cat([cls_token, patches.flatten(2).mT], 1)
        case "attention":
            tap("ln_ep_in", x)
            tap("ln_ep_out", normed := part.norm1(x))
            thirds = tap_qkv(tap, part.attn.qkv(normed))
            q, k, v = (third.unflatten(-1, (sublayer.size, -1)).transpose(1, 2) for third in thirds)
            tap("v_attn", attended := F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
            tap("mhsa_out", update := part.attn.proj(attended))
            tap("sc_msa_out", x := x + update)
        case "mlp":
            tap("ln_2_sc_out", normed := part.norm2(x))
            tap("m1", expanded := part.mlp.fc1(normed))
            tap("gelu_out", activated := part.mlp.act(expanded))
            tap("m2", update := part.mlp.fc2(activated))
            tap("sc_mlp_out", x := x + update)
        case "norm":
            # Over all tokens, so that the feature is a matrix; timm needs only the class token's row.
            tap("e", x)
            tap("ln_e_out", x := part.norm(x))
        case "head":
            x = part.head(x[:, 0])
    return x
