"""The network of a `PretrainedArch`. It holds only what is kept, and needs no backbone to run or reload."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from timm.layers import DropPath, create_act_layer
from torch import Tensor, nn

from vitlab.models.layout import HeadLayout
from vitlab.models.pretrained.merging import merge_tokens
from vitlab.spaces.pretrained.architecture import POOLINGS, PretrainedArch


class Tokens(NamedTuple):
    values: Tensor  # [batch, tokens, width]
    counts: Tensor | None = None  # [batch, tokens, 1]: the patches that each holds; None before any merging


def _attend(qkv: Tensor, bias: Tensor | None) -> Tensor:
    """Return the attention of `qkv` [3, batch, heads, tokens, width], with `bias` added to the logits.

    On a CPU in bfloat16, two plain products are faster than any of torch's attention kernels.
    """
    if not (qkv.is_cpu and qkv.dtype == torch.bfloat16):
        q, k, v = qkv
        return F.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    _, batch, heads, tokens, width = qkv.shape
    q, k, v = qkv.flatten(1, 2)
    offsets = q.new_zeros(()) if bias is None else bias.expand(-1, heads, -1, -1).flatten(0, 1)
    logits = torch.baddbmm(offsets, q, k.mT, beta=int(bias is not None), alpha=width**-0.5)
    # A bfloat16 softmax is slow on rows shorter than one vector register.
    weights = logits.softmax(-1, dtype=torch.float32 if tokens < 32 else None).to(v.dtype)
    return (weights @ v).unflatten(0, (batch, heads))


class Block(nn.Module):
    """A pre-norm block that merges `merged` tokens between its attention and its MLP."""

    def __init__(self, arch: PretrainedArch, merged: int) -> None:
        super().__init__()
        whole = arch.backbone
        self.heads, self.merged, self.prefix = arch.heads, merged, whole.prefix_tokens
        self.is_gated = "gated" in whole.traits
        width, inner = whole.width, arch.heads * whole.head_width
        self.norm1, self.norm2 = (nn.LayerNorm(width, whole.norm_eps) for _ in range(2))
        self.qkv, self.proj = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        self.fc1 = nn.Linear(width, 2 * arch.hidden if self.is_gated else arch.hidden)
        self.act, self.fc2 = create_act_layer(whole.activation), nn.Linear(arch.hidden, width)
        has_scale = "layer_scale" in whole.traits
        self.scale1, self.scale2 = (nn.Parameter(torch.ones(width)) if has_scale else None for _ in range(2))
        self.drop_path = DropPath()

    def mix(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Return the heads' outputs [batch, tokens, inner], and the keys [batch, heads, tokens, width]."""
        qkv = self.qkv(self.norm1(tokens.values)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = None if tokens.counts is None else tokens.counts.log().mT[:, None].to(qkv.dtype)
        return _attend(qkv, bias).transpose(1, 2).flatten(2), qkv.detach()[1]

    def after_attention(self, tokens: Tokens) -> Tokens:
        mixed, keys = self.mix(tokens)
        values = tokens.values + self._branch(self.proj(mixed), self.scale1)
        if not self.merged:
            return Tokens(values, tokens.counts)
        counts = torch.ones_like(values[..., :1]) if tokens.counts is None else tokens.counts
        return Tokens(*merge_tokens(values, counts, keys.sum(1), self.merged, self.prefix))

    def channels(self, values: Tensor) -> Tensor:
        """Return what the MLP's second layer reads: [batch, tokens, hidden]."""
        hidden = self.fc1(self.norm2(values))
        if not self.is_gated:
            return self.act(hidden)
        gate, content = hidden.chunk(2, -1)
        return self.act(gate) * content

    def after_mlp(self, tokens: Tokens) -> Tokens:
        return Tokens(
            tokens.values + self._branch(self.fc2(self.channels(tokens.values)), self.scale2), tokens.counts
        )

    def forward(self, tokens: Tokens) -> Tokens:
        return self.after_mlp(self.after_attention(tokens))

    def _branch(self, update: Tensor, scale: Tensor | None) -> Tensor:
        return self.drop_path(update if scale is None else update * scale)


class CutViT(nn.Module):
    """Maps normalised images [batch, channels, height, width] to logits."""

    def __init__(self, arch: PretrainedArch) -> None:
        super().__init__()
        self.arch, whole, patch = arch, arch.backbone, arch.geometry.patch_size
        self.ranks_tokens = arch.merge > 0
        self.patch_embed = nn.Conv2d(arch.input_shape[0], whole.width, patch, patch)
        self.cls_token = nn.Parameter(
            0.02 * torch.randn(1, whole.prefix_tokens, whole.width)
        )  # with positions
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, arch.patches, whole.width))
        self.norm_pre = (
            nn.LayerNorm(whole.width, whole.norm_eps) if "pre_norm" in whole.traits else nn.Identity()
        )
        self.blocks = nn.ModuleList(Block(arch, merged) for _, merged in arch.tokens)
        self.norm = nn.LayerNorm(whole.width, whole.norm_eps)
        self.head = nn.Linear(arch.features, arch.geometry.num_classes)

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        """Return the layers, from the first, as timm's layer-wise decay reads them."""
        stem = r"^cls_token|pos_embed|patch_embed|norm_pre"
        return {"stem": stem, "blocks": [(r"^blocks\.(\d+)", None), (r"^norm\.", (99999,))]}

    def layout(self) -> HeadLayout:
        """Return calibration's view. Tokens merge from block to block, so it cannot follow them."""
        return HeadLayout(self.features, self.head, self.arch.geometry.patch_size)

    def embed(self, images: Tensor) -> Tokens:
        patches = self._patches(images) + self.pos_embed
        return Tokens(self.norm_pre(torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], 1)))

    def _patches(self, images: Tensor) -> Tensor:
        """Return [batch, patches, width]. On a CPU in bfloat16, a product is faster than a convolution."""
        if not (images.is_cpu and torch.is_autocast_enabled("cpu")):
            return self.patch_embed(images).flatten(2).mT
        side = self.arch.geometry.patch_size
        squares = images.to(torch.get_autocast_dtype("cpu")).unfold(2, side, side).unfold(3, side, side)
        pixels = squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
        return F.linear(pixels, self.patch_embed.weight.flatten(1), self.patch_embed.bias)

    def pooled(self, tokens: Tokens, pooling: str) -> Tensor:
        """Return the vector that a head reads: [batch, features]."""
        whole = self.arch.backbone
        is_late = "late_norm" in whole.traits
        values, parts = tokens.values if is_late else self.norm(tokens.values), []
        for part in POOLINGS[pooling]:
            if part != "mean":
                parts.append(values[:, 0 if part == "cls" else 1])
            else:
                weighted = values if tokens.counts is None else values * tokens.counts
                parts.append(weighted[:, whole.prefix_tokens :].sum(1) / self.arch.patches)
        return torch.cat([self.norm(part) if is_late else part for part in parts], -1)

    def features(self, images: Tensor) -> Tensor:
        tokens = self.embed(images)
        for block in self.blocks:
            tokens = block(tokens)
        return self.pooled(tokens, self.arch.pooling)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))
