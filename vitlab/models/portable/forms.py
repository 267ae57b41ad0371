"""The two forms in which a network reaches another library: by its timm name, or as a plain ViT's parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from vitlab.errors import VitlabError

Tensors = dict[str, Tensor]


class InexpressibleError(VitlabError):
    """A library lacks a part of the network. The message is a noun phrase that names that part."""


@dataclass(frozen=True)
class TimmNetwork:
    """`timm.create_model(name, **arguments)`, and its state dict."""

    name: str
    arguments: Mapping[str, Any]
    weights: Tensors
    head: tuple[str, ...] = ("head.",)  # what the keys of the head's tensors start with
    norm_eps: float | None = None  # that the weights need, where it is not timm's own


@dataclass(frozen=True)
class PlainViT:
    """A ViT with pre-norm blocks.

    `weights` have timm's names, and every layer has a bias. `cls_token` [1, tokens, width] holds all leading
    tokens with their positions added, and `pos_embed` only the patches' positions. The final norm is `norm`.
    A gated MLP has its gate first.
    """

    weights: Tensors
    heads: int
    norm_eps: float
    activation: str  # timm's name
    pooling: str  # cls; mean; both, side by side; or pair, the first two tokens side by side
    late_norm: bool = False  # the final norm follows the pooling

    @property
    def width(self) -> int:
        return self.weights["cls_token"].shape[2]

    @property
    def prefix_tokens(self) -> int:
        return self.weights["cls_token"].shape[1]

    @property
    def patch_size(self) -> int:
        return self.weights["patch_embed.proj.weight"].shape[-1]

    @property
    def depth(self) -> int:
        return sum(key.endswith(".norm1.weight") for key in self.weights)

    @property
    def hidden(self) -> int:
        """The channels that an MLP's second layer reads."""
        return self.weights["blocks.0.mlp.fc2.weight"].shape[1]

    @property
    def is_gated(self) -> bool:
        return len(self.weights["blocks.0.mlp.fc1.weight"]) != self.hidden

    @property
    def has_layer_scale(self) -> bool:
        return "blocks.0.ls1.gamma" in self.weights

    @property
    def has_pre_norm(self) -> bool:
        return "norm_pre.weight" in self.weights


def paired_heads(weights: Tensors) -> tuple[Tensors, Tensors]:
    """Split a head on two tokens into the two heads whose mean it is."""
    first, second = (
        {"weight": 2 * half, "bias": weights["head.bias"]} for half in weights["head.weight"].chunk(2, 1)
    )
    return first, second
