"""timm's VisionTransformer, with the few options that Transformers' ViT and DINOv2 need."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from timm.layers import SwiGLUPacked, resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

CONVERTED = "transformers_vit"  # stands for this class where a description has a timm name


class ConvertedViT(VisionTransformer):
    """A ViT for converted weights.

    All arguments are plain values. With `mean_in_head`, the head also reads the mean patch token.
    """

    def __init__(self, *, norm_eps: float, swiglu: bool, mean_in_head: bool, **kwargs: Any) -> None:
        if swiglu:
            kwargs |= {"mlp_layer": SwiGLUPacked, "act_layer": "silu"}
        super().__init__(norm_layer=partial(nn.LayerNorm, eps=norm_eps), **kwargs)
        self.mean_in_head = mean_in_head
        if mean_in_head:
            self.head_hidden_size = 2 * self.embed_dim
            if self.num_classes:
                self.head = nn.Linear(self.head_hidden_size, self.num_classes)

    def pool(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        pooled = super().pool(x, *args, **kwargs)
        return torch.cat([pooled, x[:, 1:].mean(1)], -1) if self.mean_in_head else pooled

    def with_resized_positions(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return `weights` with positions for this grid. Transformers, unlike timm, does not antialias."""
        table = weights.get("pos_embed")
        if table is None or table.dim() != 3 or math.isqrt(table.shape[1] - 1) ** 2 != table.shape[1] - 1:
            return dict(weights)  # loading names the fault
        resized = resample_abs_pos_embed(table.float(), list(self.patch_embed.grid_size), antialias=False)
        return {**weights, "pos_embed": resized}
