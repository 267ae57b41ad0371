"""ViT and DINOv2 in the Transformers format, read without that library."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.converted_vit import CONVERTED
from vitlab.models.model_spec import ModelSpec, Preprocessing, for_each_channel

MODEL_TYPES = ("vit", "dinov2")
_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
    "relu": "relu",
    "silu": "silu",
}
_RESAMPLING: Any = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by Pillow's numbers
_UNUSED = ("pooler.", "embeddings.mask_token")  # neither is on the way to the logits
# Applied in turn. Files have the names of Transformers 4, and state dicts may have those of version 5.
_RENAMES = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^(encoder\.)?layers?\.", "blocks."),
    (r"^layernorm\.", "norm."),
    (r"^classifier\.", "head."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.attention\.(?:attention\.)?([qkv])(?:uery|ey|alue|_proj)\.", r".attn.\1."),
    (r"\.attention\.(output\.dense|o_proj)\.", ".attn.proj."),
    (r"\.(intermediate\.dense|mlp\.weights_in)\.", ".mlp.fc1."),
    (r"\.(output\.dense|mlp\.weights_out|mlp\.down_proj)\.", ".mlp.fc2."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
)
_FUSED = {"attn.qkv": ("attn.q", "attn.k", "attn.v"), "mlp.fc1": ("mlp.gate_proj", "mlp.up_proj")}


def converted_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the same tensors under timm's names, with Q, K and V in one layer."""
    weights = {}
    for key, tensor in tensors.items():
        key = re.sub(r"^(vit|dinov2)\.", "", key)
        if not key.startswith(_UNUSED):
            for pattern, replacement in _RENAMES:
                key = re.sub(pattern, replacement, key)
            weights[key] = tensor
    for whole, parts in _FUSED.items():
        for first in [key for key in weights if f".{parts[0]}." in key]:
            keys = [first.replace(parts[0], part) for part in parts]
            if all(key in weights and weights[key].shape == weights[first].shape for key in keys):
                weights[first.replace(parts[0], whole)] = torch.cat([weights.pop(key) for key in keys])
    return weights


def transformers_spec(config: Mapping[str, Any], processor: Mapping[str, Any], origin: str) -> ModelSpec:
    """Return the spec from a model's two config files. Absent keys have the library's defaults."""
    if (kind := config.get("model_type")) not in MODEL_TYPES:
        raise VitlabError(f"config.json: {unknown_name('model_type', kind, MODEL_TYPES)}")
    if (activation := config.get("hidden_act", "gelu")) not in list(_ACTIVATIONS):
        raise VitlabError(f"config.json: {unknown_name('hidden_act', activation, _ACTIVATIONS)}")
    if config.get("num_channels", 3) != 3:
        raise VitlabError(f"config.json: num_channels is {config['num_channels']}, and vitlab reads RGB")
    try:
        steps = _preprocessing(processor, kind, _side(config.get("image_size", 224)))
        has_head = any(name.endswith("ForImageClassification") for name in config.get("architectures") or ())
        labels = config.get("id2label") or {str(i): f"LABEL_{i}" for i in range(config.get("num_labels", 2))}
        names = tuple(str(labels[str(index)]) for index in range(len(labels))) if has_head else ()
        kwargs = _network_kwargs(config) | {"mean_in_head": kind == "dinov2" and has_head}
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise VitlabError(f"its configuration is incomplete or damaged: {error!r}") from error
    # ImageNet's folders are named by WordNet ids, not by these descriptions.
    is_imagenet = len(names) == 1000 and names[0].startswith("tench")
    is_named = bool(names) and names[0] != "LABEL_0" and not is_imagenet
    return ModelSpec(
        timm_name=CONVERTED,
        timm_kwargs=kwargs | {"img_size": steps.img_size, "act_layer": _ACTIVATIONS[activation]},
        origin=origin,
        num_classes=len(names),
        classes=names if is_named else None,
        preprocessing=steps,
    )


def states_normalisation(processor: Mapping[str, Any]) -> bool:
    """Return whether `preprocessor_config.json` settles the mean and the deviation."""
    return {"image_mean", "image_std"} <= processor.keys() or processor.get("do_normalize") is False


def _network_kwargs(config: Mapping[str, Any]) -> dict[str, Any]:
    is_dino, width = config["model_type"] == "dinov2", int(config.get("hidden_size", 768))
    swiglu = bool(config.get("use_swiglu_ffn"))
    hidden = int(width * config.get("mlp_ratio", 4)) if is_dino else config.get("intermediate_size", 3072)
    if swiglu:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)  # the gate and the values share one layer
    return {
        "patch_size": _side(config.get("patch_size", 14 if is_dino else 16)),
        "embed_dim": width,
        "depth": int(config.get("num_hidden_layers", 12)),
        "num_heads": int(config.get("num_attention_heads", 12)),
        "mlp_ratio": (hidden + 0.5) / width if hidden % width else hidden / width,  # timm rounds down
        "qkv_bias": bool(config.get("qkv_bias", True)),
        "init_values": float(config.get("layerscale_value", 1.0)) if is_dino else None,
        "norm_eps": float(config.get("layer_norm_eps", 1e-6 if is_dino else 1e-12)),
        "swiglu": swiglu,
    }


def _side(size: Any) -> int:
    sides = size.values() if isinstance(size, Mapping) else size if isinstance(size, list) else [size]
    if len(distinct := {int(side) for side in sides if side is not None}) != 1:
        raise VitlabError(f"its configuration has the size {size}, and vitlab takes only square ones")
    return distinct.pop()


def _preprocessing(processor: Mapping[str, Any], kind: str, native_size: int) -> Preprocessing:
    usual = Preprocessing(native_size)
    if kind == "vit":
        usual = Preprocessing(native_size, (0.5,) * 3, (0.5,) * 3, 1.0, "bilinear", "squash")
    if not processor:
        return usual
    size = processor.get("size") or native_size
    crops = processor.get("do_center_crop", kind == "dinov2") and processor.get("crop_size")
    final = _side(crops or size)
    # A bare number is both sides to ViT's processor, and the shorter side to DINOv2's.
    keeps_aspect = bool(size.get("shortest_edge")) if isinstance(size, Mapping) else kind == "dinov2"
    mean, std = processor.get("image_mean", usual.mean), processor.get("image_std", usual.std)
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    # timm always divides by 255, so any other factor moves into the mean and the deviation.
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    mean, std = (tuple(round(value / scale, 12) for value in for_each_channel(own)) for own in (mean, std))
    interpolation = _RESAMPLING[processor["resample"]] if "resample" in processor else usual.interpolation
    crop_mode: Any = "center" if keeps_aspect else "squash"
    return Preprocessing(final, mean, std, final / _side(size), interpolation, crop_mode)
