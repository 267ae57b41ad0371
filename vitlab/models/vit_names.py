"""Renaming the tensors of ViTs that timm's own checkpoint filters do not know."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

# Applied in turn. Files have the names of Transformers 4, and state dicts may have those of version 5.
_TRANSFORMERS = (
    (r"^(vit|deit|beit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embeddings\.(cls_token|mask_token|register_tokens)", r"\1"),
    (r"^embeddings\.distillation_token", "dist_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^(encoder\.relative|shared)_position_bias\.", "rel_pos_bias."),
    (r"^(encoder\.)?layers?\.", "blocks."),
    (r"^layernorm\.", "norm."),
    (r"^pooler\.layernorm\.", "fc_norm."),
    (r"^(cls_)?classifier\.", "head."),
    (r"^distillation_classifier\.", "head_dist."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.(attention\.attention\.)?relative_position_bias\.", ".attn."),
    (r"\.attention\.(?:attention\.)?([qkv])(?:uery|ey|alue|_proj)\.", r".attn.\1."),
    (r"\.attention\.(output\.dense|o_proj)\.", ".attn.proj."),
    (r"\.(intermediate\.dense|mlp\.weights_in)\.", ".mlp.fc1."),
    (r"\.(output\.dense|mlp\.weights_out|mlp\.down_proj)\.", ".mlp.fc2."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"\.lambda_(\d)", r".gamma_\1"),
)
_TORCHVISION = (
    (r"^class_token", "cls_token"),
    (r"^conv_proj\.", "patch_embed.proj."),
    (r"^encoder\.pos_embedding", "pos_embed"),
    (r"^encoder\.ln\.", "norm."),
    (r"^encoder\.layers\.encoder_layer_", "blocks."),
    (r"\.ln_(\d)\.", r".norm\1."),
    (r"\.self_attention\.in_proj_", ".attn.qkv."),
    (r"\.self_attention\.out_proj\.", ".attn.proj."),
    (r"\.mlp\.(0|linear_1)\.", ".mlp.fc1."),
    (r"\.mlp\.(3|linear_2)\.", ".mlp.fc2."),
    (r"^heads\.head\.", "head."),
)
_CHUNKED = ((r"^blocks\.\d+\.(\d+\.)", r"blocks.\1"),)  # DINOv2 trains its blocks in groups
_FUSED = {"attn.qkv": ("attn.q", "attn.k", "attn.v"), "mlp.fc1": ("mlp.gate_proj", "mlp.up_proj")}


def is_from_transformers(tensors: Mapping[str, Tensor]) -> bool:
    return any(key.endswith("embeddings.patch_embeddings.projection.weight") for key in tensors)


def is_from_torchvision(tensors: Mapping[str, Tensor]) -> bool:
    return "conv_proj.weight" in tensors


def _renamed(tensors: Mapping[str, Tensor], rules: tuple[tuple[str, str], ...]) -> dict[str, Tensor]:
    weights = {}
    for key, tensor in tensors.items():
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    return weights


def unfused_names(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return tensors of Transformers under timm's names, but with Q, K and V still apart."""
    return _renamed(tensors, _TRANSFORMERS)


def fused(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the result of `unfused_names` with timm's layers."""
    weights = dict(tensors)
    for whole, parts in _FUSED.items():
        for first in [key for key in weights if f".{parts[0]}." in key]:
            keys = [first.replace(parts[0], part) for part in parts]
            if all(key in weights and weights[key].shape == weights[first].shape for key in keys):
                weights[first.replace(parts[0], whole)] = torch.cat([weights.pop(key) for key in keys])
    if "dist_token" in weights and "head_dist.weight" not in weights:  # no head reads it, as with a register
        weights["reg_token"] = weights.pop("dist_token")
    return _renamed(weights, ((r"\.attn\.([qv])\.bias", r".attn.\1_bias"),))  # BEiT's keys have no bias


def in_timm_names(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of a ViT from Transformers, torchvision or DINOv2's training. Others stay as is."""
    if is_from_transformers(tensors):
        return fused(unfused_names(tensors))
    if is_from_torchvision(tensors):
        return _renamed(tensors, _TORCHVISION)
    return _renamed(
        tensors, _CHUNKED if "cls_token" in tensors and "blocks.0.0.norm1.weight" in tensors else ()
    )
