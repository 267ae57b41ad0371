"""timm's ViT, DeiT and BEiT, with the few options that other libraries' weights need."""

from functools import partial
from typing import Any

import torch
from timm.layers import SwiGLUPacked
from timm.models.beit import Beit
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

# These stand for a class where a description has a timm name.
CONVERTED, CONVERTED_DEIT, CONVERTED_BEIT = "transformers_vit", "transformers_deit", "transformers_beit"


class ConvertedViT(VisionTransformer):
    """A ViT for converted weights.

    All arguments are plain values. With `mean_in_head`, the head reads the class tokens of the last
    `head_blocks` blocks and then the mean patch token, as DINOv2's linear classifiers do.
    """

    def __init__(
        self, *, norm_eps: float, swiglu: bool, mean_in_head: bool, head_blocks: int = 1, **kwargs: Any
    ) -> None:
        if swiglu:
            kwargs |= {"mlp_layer": SwiGLUPacked, "act_layer": "silu"}
        super().__init__(norm_layer=partial(nn.LayerNorm, eps=norm_eps), **kwargs)
        self.mean_in_head, self.head_blocks = mean_in_head, head_blocks
        if mean_in_head:
            self.head_hidden_size = (head_blocks + 1) * self.embed_dim
            if self.num_classes:
                self.head = nn.Linear(self.head_hidden_size, self.num_classes)

    def pool(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        pooled = super().pool(x, *args, **kwargs)
        return (
            torch.cat([pooled, x[:, self.num_prefix_tokens :].mean(1)], -1) if self.mean_in_head else pooled
        )

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.head_blocks == 1:
            return super().forward(x, *args, **kwargs)
        last = self.get_intermediate_layers(x, self.head_blocks, return_prefix_tokens=True, norm=True)
        parts = [*(prefix[:, 0] for _, prefix in last), last[-1][0].mean(1)]
        return self.head(self.head_drop(torch.cat(parts, -1)))


def _with_epsilon(network: Any, *, norm_eps: float, **kwargs: Any) -> nn.Module:
    return network(norm_layer=partial(nn.LayerNorm, eps=norm_eps), **kwargs)


CONVERTED_NETWORKS: dict[Any, Any] = {
    CONVERTED: ConvertedViT,
    CONVERTED_DEIT: partial(_with_epsilon, VisionTransformerDistilled),
    CONVERTED_BEIT: partial(_with_epsilon, Beit),
}
