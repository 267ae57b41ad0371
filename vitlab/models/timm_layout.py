"""Where the parts of timm's ViTs are, and which networks can be calibrated."""

from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.layers import GELU, GELUTanh, QuickGELU, resample_abs_pos_embed
from timm.models import model_entrypoint, split_model_name_tag
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.converted_vit import ConvertedViT
from vitlab.models.layout import AttentionOffset, Layout

ACTIVATIONS: dict[type, str] = {  # by timm's names
    **{nn.GELU: "gelu", GELU: "gelu", GELUTanh: "gelu_tanh", QuickGELU: "quick_gelu"},
    **{nn.ReLU: "relu", nn.SiLU: "silu"},
}
_SUPPORTED = (
    "valid choices: timm's plain ViTs (ViT, DeiT, FlexiViT, EVA-L, DINOv2), a Transformers ViT, DeiT or "
    "DINOv2, a family whose network has a layout() method (docs/calibration.md)"
)
_TIMM_HOMES = ("vision_transformer", "vision_transformer_hybrid", "deit")
_CLASS_TOKEN, _DISTILLATION_TOKEN = slice(0, 1), slice(1, 2)


class TimmLayout(Layout):
    def __init__(self, network: Any) -> None:
        self.network, self.depth, self.width = network, len(network.blocks), network.embed_dim
        self.patch_size, self.prefix_tokens = network.patch_embed.feat_ratio(), network.num_prefix_tokens
        self.is_distilled = isinstance(network, VisionTransformerDistilled)
        if self.is_distilled:
            self.reads = (_CLASS_TOKEN, _DISTILLATION_TOKEN)
        elif getattr(network, "mean_in_head", False):
            self.reads = (_CLASS_TOKEN, slice(self.prefix_tokens, None))
        elif network.global_pool == "avg":
            self.reads = (
                slice(0 if getattr(network, "pool_include_prefix", 0) else self.prefix_tokens, None),
            )
        else:
            self.reads = (_CLASS_TOKEN,)

    def embed(self, images: Tensor) -> Tensor:
        network = self.network
        patches, positions = network.patch_embed(images), network.pos_embed
        if patches.dim() == 4:  # a network for any image size keeps the grid: [batch, rows, columns, width]
            if positions is not None:
                prefix = 0 if network.no_embed_class else self.prefix_tokens
                grids = list(patches.shape[1:3]), network.patch_embed.grid_size
                positions = resample_abs_pos_embed(positions, *grids, num_prefix_tokens=prefix)
            patches = patches.flatten(1, 2)
        learned = network.cls_token, network.dist_token if self.is_distilled else network.reg_token
        leading = [token.expand(patches.shape[0], -1, -1) for token in learned if token is not None]
        if positions is None:
            tokens = torch.cat([*leading, patches], 1)
        elif network.no_embed_class:
            tokens = network.pos_drop(torch.cat([*leading, patches + positions], 1))
        else:
            tokens = network.pos_drop(torch.cat([*leading, patches], 1) + positions)
        return network.norm_pre(network.patch_drop(tokens))

    def block(self, layer: int, tokens: Tensor, offset: AttentionOffset | None = None) -> Tensor:
        block = self.network.blocks[layer - 1]
        return block(tokens) if offset is None else _offset_block(block, tokens, offset, queries=None)

    def last_block(self, tokens: Tensor, offset: AttentionOffset | None) -> Tensor:
        if (queries := self.reads[-1].stop) is None:
            return super().last_block(tokens, offset)
        return _offset_block(self.network.blocks[-1], tokens, offset or AttentionOffset(None, None), queries)

    def decision(self, tokens: Tensor) -> Tensor:
        vector = self.read(self.network.norm(tokens))
        return vector if self.is_distilled else self.network.fc_norm(vector)

    def head(self, decision: Tensor) -> Tensor:
        network, decision = self.network, self.network.head_drop(decision)
        if not self.is_distilled:
            return network.head(decision)
        return (network.head(decision[:, : self.width]) + network.head_dist(decision[:, self.width :])) / 2


def _offset_block(block: Any, tokens: Tensor, offset: AttentionOffset, queries: int | None) -> Tensor:
    """Run timm's block with `offset` added to its attention, for the first `queries` tokens or for all."""
    attn, normed = block.attn, block.norm1(tokens)
    inputs = normed[:, :queries], normed, normed if offset.values is None else normed + offset.values
    biases = [None] * 3 if attn.qkv.bias is None else attn.qkv.bias.chunk(3)
    q, k, v = (
        F.linear(*part).unflatten(-1, (attn.num_heads, -1)).transpose(1, 2)
        for part in zip(inputs, attn.qkv.weight.chunk(3), biases, strict=True)
    )
    mask = offset.mask(v.dtype)
    mixed = F.scaled_dot_product_attention(
        attn.q_norm(q),
        attn.k_norm(k),
        v,
        attn_mask=None if mask is None else mask[:, :, :queries],
        dropout_p=attn.attn_drop.p if attn.training else 0.0,
    )
    update = attn.proj_drop(attn.proj(attn.norm(mixed.transpose(1, 2).flatten(2))))
    tokens = tokens[:, :queries] + block.drop_path1(block.ls1(update))
    return tokens + block.drop_path2(block.ls2(block.mlp(block.norm2(tokens))))


def layout_of(network: nn.Module, title: str = "the model") -> Layout:
    """Return the network's own `layout()` if it has that method, or else the layout of timm's ViTs."""
    if callable(own := getattr(network, "layout", None)):
        return own()
    if cause := unsupported_because(network):
        raise VitlabError(f"{title} cannot be calibrated: {cause}; {_SUPPORTED}")
    return TimmLayout(network)


def unsupported_because(network: Any) -> str | None:
    if type(network) not in (VisionTransformer, VisionTransformerDistilled, ConvertedViT):
        return f"it is a {type(network).__name__}, and no plain Vision Transformer"
    for block in network.blocks:
        if type(block) is not Block or type(block.attn) is not Attention or getattr(block.attn, "gate", None):
            return "its blocks are not the usual pre-norm ones"
    if network.cls_token is None:
        return "it has no class token"
    if getattr(network, "head_blocks", 1) > 1:
        return "its head reads several blocks"
    if network.global_pool not in ("token", "avg"):
        return f"its head pools tokens by {network.global_pool!r}"
    return None


def refuse_by_name(name: str) -> None:
    """Refuse a timm model that is no plain ViT by its name alone, before its weights are downloaded."""
    if timm.is_model(registered := name.removeprefix("timm/")):
        family = model_entrypoint(split_model_name_tag(registered)[0]).__module__.rpartition(".")[2]
        if family not in _TIMM_HOMES:
            cause = f"it is of timm's {family} family, and no plain Vision Transformer"
            raise VitlabError(f"backbone.name={name} cannot be calibrated: {cause}; {_SUPPORTED}")
