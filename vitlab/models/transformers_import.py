"""The configuration of a ViT, DeiT, BEiT or DINOv2 from Transformers, read without that library."""

from collections.abc import Mapping
from typing import Any

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.converted_vit import CONVERTED, CONVERTED_BEIT, CONVERTED_DEIT
from vitlab.models.model_spec import ModelSpec, Preprocessing, Size, for_each_channel, sides

MODEL_TYPES = ("vit", "dinov2", "dinov2_with_registers", "deit", "beit")
_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
    "relu": "relu",
    "silu": "silu",
}
_RESAMPLING: Any = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by Pillow's numbers


def transformers_spec(config: Mapping[str, Any], processor: Mapping[str, Any], origin: str) -> ModelSpec:
    """Return the spec from a model's two config files. Absent keys have the library's defaults."""
    if (kind := config.get("model_type")) not in MODEL_TYPES:
        raise VitlabError(f"config.json: {unknown_name('model_type', kind, MODEL_TYPES)}")
    activations = ["gelu"] if kind == "beit" else list(_ACTIVATIONS)  # timm's BEiT has no other
    if (activation := config.get("hidden_act", "gelu")) not in activations:
        raise VitlabError(f"config.json: {unknown_name('hidden_act', activation, activations)}")
    if (channels := config.get("num_channels", 3)) not in (1, 3):
        raise VitlabError(f"config.json: num_channels is {channels}, and vitlab reads RGB or grey images")
    try:
        steps = _preprocessing(processor, kind, _size(config.get("image_size", 224)))
        has_head = any("ForImageClassification" in name for name in config.get("architectures") or ())
        has_head = has_head and not _other_job(config)
        labels = config.get("id2label") or {str(i): f"LABEL_{i}" for i in range(config.get("num_labels", 2))}
        names = tuple(str(labels[str(index)]) for index in range(len(labels))) if has_head else ()
        network, kwargs = _network(config, has_head)
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise VitlabError(f"its configuration is incomplete or damaged: {error!r}") from error
    # ImageNet's folders are named by WordNet ids, not by these descriptions.
    is_imagenet = len(names) == 1000 and names[0].startswith("tench")
    is_named = bool(names) and names[0] != "LABEL_0" and not is_imagenet
    return ModelSpec(
        timm_name=network,
        timm_kwargs=kwargs | {"img_size": None},
        origin=origin,
        num_classes=len(names),
        classes=names if is_named else None,
        preprocessing=steps,
    ).changed(channels=channels)


def _other_job(config: Mapping[str, Any]) -> str | None:
    """Return what the head was trained for, if its logits do not choose one class."""
    kind, count = config.get("problem_type"), len(config.get("id2label") or ()) or config.get("num_labels", 2)
    return kind if kind == "regression" or (kind == "multi_label_classification" and count > 1) else None


def head_notes(config: Mapping[str, Any]) -> list[str]:
    if not (kind := _other_job(config)):
        return []
    return [f"Its head was trained for {kind}, and vitlab gives each image one class, so it is left out."]


def positions_size(config: Mapping[str, Any]) -> Size:
    """Return the size that the stored positions are for. The processor's may differ."""
    return _size(config.get("image_size", 224))


def states_normalisation(processor: Mapping[str, Any]) -> bool:
    """Return whether `preprocessor_config.json` settles the mean and the deviation."""
    return {"image_mean", "image_std"} <= processor.keys() or processor.get("do_normalize") is False


def _network(config: Mapping[str, Any], has_head: bool) -> tuple[str, dict[str, Any]]:
    """Return the converted network's name and its arguments."""
    kind, width = config["model_type"], int(config.get("hidden_size", 768))
    is_dino, swiglu = kind.startswith("dinov2"), bool(config.get("use_swiglu_ffn"))
    classes = "".join(config.get("architectures") or ())
    hidden = int(width * config.get("mlp_ratio", 4)) if is_dino else config.get("intermediate_size", 3072)
    if swiglu:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)  # the gate and the values share one layer
    if not isinstance(patch := _size(config.get("patch_size", 14 if kind == "dinov2" else 16)), int):
        raise VitlabError(f"config.json: patch_size is {list(patch)}, and vitlab takes only square patches")
    kwargs = {
        "patch_size": patch,
        "embed_dim": width,
        "depth": int(config.get("num_hidden_layers", 12)),
        "num_heads": int(config.get("num_attention_heads", 12)),
        "mlp_ratio": (hidden + 0.5) / width if hidden % width else hidden / width,  # timm rounds down
        "qkv_bias": bool(config.get("qkv_bias", True)),
        "init_values": float(config.get("layerscale_value", 1.0)) if is_dino else None,
        "norm_eps": float(config.get("layer_norm_eps", 1e-6 if is_dino else 1e-12)),
    }
    if kind == "beit":
        is_averaged = config.get("use_mean_pooling", True) and "MaskedImageModeling" not in classes
        return CONVERTED_BEIT, kwargs | {
            "init_values": float(config.get("layer_scale_init_value", 0.1)) or None,
            "global_pool": "avg" if is_averaged else "token",
            "use_abs_pos_emb": bool(config.get("use_absolute_position_embeddings")),
            "use_rel_pos_bias": bool(config.get("use_relative_position_bias")),
            "use_shared_rel_pos_bias": bool(config.get("use_shared_relative_position_bias")),
        }
    kwargs["act_layer"] = _ACTIVATIONS[config.get("hidden_act", "gelu")]
    if "WithTeacher" in classes:
        return CONVERTED_DEIT, kwargs
    if kind == "deit":  # no head reads its distillation token
        kwargs["reg_tokens"] = 1
    elif kind == "dinov2_with_registers":
        kwargs |= {"reg_tokens": int(config.get("num_register_tokens", 4)), "no_embed_class": True}
    return CONVERTED, kwargs | {"swiglu": swiglu, "mean_in_head": is_dino and has_head}


def _size(size: Any) -> Size:
    if isinstance(size, Mapping):
        size = size.get("shortest_edge") or [size["height"], size["width"]]
    height, width = map(int, size if isinstance(size, list) else (size, size))
    return height if height == width else (height, width)


def _preprocessing(processor: Mapping[str, Any], kind: str, native_size: Size) -> Preprocessing:
    if own := processor.get("pretrained_cfg"):  # the library's timm processor reads nothing else
        steps = (own[key] for key in ("mean", "std", "crop_pct", "interpolation", "crop_mode"))
        return Preprocessing(_size(own["input_size"][1:]), *steps)
    is_dino = kind.startswith("dinov2")
    usual = Preprocessing(native_size)
    if not is_dino:
        resampling: Any = "bilinear" if kind == "vit" else "bicubic"
        usual = Preprocessing(native_size, (0.5,) * 3, (0.5,) * 3, 1.0, resampling, "squash")
    if not processor:
        return usual
    size = processor.get("size") or list(sides(native_size))
    crops = processor.get("do_center_crop", is_dino or kind == "deit") and processor.get("crop_size")
    final = _size(crops or size)
    # A bare number is the shorter side to DINOv2's processor, and both sides to the others.
    keeps_aspect = bool(size.get("shortest_edge")) if isinstance(size, Mapping) else is_dino
    mean, std = processor.get("image_mean", usual.mean), processor.get("image_std", usual.std)
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    # timm always divides by 255, so any other factor moves into the mean and the deviation.
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    mean, std = (tuple(round(value / scale, 12) for value in for_each_channel(own)) for own in (mean, std))
    interpolation = _RESAMPLING[processor["resample"]] if "resample" in processor else usual.interpolation
    crop_mode: Any = "center" if keeps_aspect else "squash"
    return Preprocessing(final, mean, std, sides(final)[0] / sides(_size(size))[0], interpolation, crop_mode)
