"""PiT (Heo et al., 2021): timm's network, and its sublayers one at a time for scoring.

The sublayers hold timm's layers under timm's names, and pass [batch, tokens, width] along. They hand
out features by a tap rather than by hooks, because threads share them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from timm.layers import Attention, Mlp
from timm.models.pit import ConvEmbedding, Pooling, PoolingVisionTransformer
from torch import Tensor, nn

from vitlab.models.features import Tap, tap_qkv
from vitlab.models.seeding import seed_weights
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.limits import check_buildable
from vitlab.spaces.pit.architecture import PitArch

Part = TypeVar("Part", bound=nn.Module)
layer_norm = partial(nn.LayerNorm, eps=1e-6)


def seeded(build: Callable[[], Part], seed: int, place: str) -> Part:
    """A part with the weights that it has at `place` in the whole network."""
    with torch.device("meta"):  # PyTorch's own initialisation would only be overwritten
        part = build()
    seed_weights(part.to_empty(device="cpu"), seed, normal_linears=False, prefix=place)
    return part


def build_pit(arch: PitArch, *, seed: int = 0, drop_path: float = 0.0) -> PoolingVisionTransformer:
    check_buildable(arch)
    build = partial(
        PoolingVisionTransformer,
        img_size=arch.geometry.img_size,
        patch_size=arch.geometry.patch_size,
        stride=arch.geometry.patch_size // 2,
        base_dims=[arch.base_dim] * len(arch.depths),
        depth=list(arch.depths),
        heads=list(arch.num_heads),
        mlp_ratio=arch.mlp_ratio,
        num_classes=arch.geometry.num_classes,
        drop_path_rate=drop_path,
    )
    with torch.random.fork_rng(devices=[]):
        network = build()
    seed_weights(network, seed, normal_linears=False)
    return network


class Stem(nn.Module):
    """Images to [batch, tokens, width], the class token first."""

    def __init__(self, geometry: Geometry, width: int) -> None:
        super().__init__()
        self.patch_embed = ConvEmbedding(
            3, width, geometry.img_size, geometry.patch_size, geometry.patch_size // 2
        )
        self.pos_embed = nn.Parameter(torch.empty(1, width, self.patch_embed.height, self.patch_embed.width))
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))

    def forward(self, images: Tensor, tap: Tap) -> Tensor:
        patches = self.patch_embed(images)
        tap("ep", patches.flatten(2).mT)
        return torch.cat(
            [self.cls_token.expand(len(images), -1, -1), (patches + self.pos_embed).flatten(2).mT], 1
        )


class PoolingSublayer(nn.Module):
    def __init__(self, width_before: int, width: int) -> None:
        super().__init__()
        self.pool = Pooling(width_before, width, stride=2)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        side = math.isqrt(x.shape[1] - 1)
        patches, cls_token = self.pool(x[:, 1:].mT.unflatten(2, (side, side)), x[:, :1])
        return torch.cat([cls_token, patches.flatten(2).mT], 1)


class AttentionSublayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1 = layer_norm(width)
        self.attn = Attention(width, heads, qkv_bias=True)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        tap("ln_ep_in", x)
        tap("ln_ep_out", normed := self.norm1(x))
        thirds = tap_qkv(tap, self.attn.qkv(normed))
        q, k, v = (third.unflatten(-1, (self.attn.num_heads, -1)).transpose(1, 2) for third in thirds)
        tap("v_attn", attended := F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        tap("mhsa_out", update := self.attn.proj(attended))
        tap("sc_msa_out", x := x + update)
        return x


class MlpSublayer(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm2 = layer_norm(width)
        self.mlp = Mlp(width, hidden)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        tap("ln_2_sc_out", normed := self.norm2(x))
        tap("m1", expanded := self.mlp.fc1(normed))
        tap("gelu_out", activated := self.mlp.act(expanded))
        tap("m2", update := self.mlp.fc2(activated))
        tap("sc_mlp_out", x := x + update)
        return x


class FinalNorm(nn.Module):
    """Over all tokens, so that the feature is a matrix; timm's head needs only the class token's row."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        tap("e", x)
        tap("ln_e_out", x := self.norm(x))
        return x


def tap_pit(network: Any, images: Tensor, tap: Tap) -> None:
    """Runs timm's whole network. Its parts hold their layers under the sublayers' names."""
    x = Stem.forward(network, images, tap)
    for stage in network.transformers:
        if stage.pool is not None:
            x = PoolingSublayer.forward(stage, x, tap)
        for block in stage.blocks:
            x = MlpSublayer.forward(block, AttentionSublayer.forward(block, x, tap), tap)
    FinalNorm.forward(network, x, tap)
