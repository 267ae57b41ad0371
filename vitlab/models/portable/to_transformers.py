"""A classifier as a folder for Transformers: as its own ViT, DeiT or DINOv2, or else in its timm wrapper."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import ModelSpec
from vitlab.models.portable.folder import Folder, with_final_head
from vitlab.models.portable.forms import InexpressibleError, PlainViT, Tensors, paired_heads
from vitlab.models.portable.reading import forms_of
from vitlab.models.portable.to_timm import data_config, timm_folder

_CLASSES = {"vit": "ViT", "deit": "DeiT", "dinov2": "Dinov2", "dinov2_with_registers": "Dinov2WithRegisters"}
# From timm's names to those in the library's files, which have not changed between its versions.
_RENAMES = (
    ("patch_embed.proj.", "embeddings.patch_embeddings.projection."),
    ("blocks.", "encoder.layer."),
    (".attn.proj.", ".attention.output.dense."),
    (".attn.", ".attention.attention."),
    (".ls1.gamma", ".layer_scale1.lambda1"),
    (".ls2.gamma", ".layer_scale2.lambda1"),
)
_VIT_RENAMES = (
    (".norm1.", ".layernorm_before."),
    (".norm2.", ".layernorm_after."),
    (".mlp.fc1.", ".intermediate.dense."),
    (".mlp.fc2.", ".output.dense."),
)
_GATED_RENAMES = ((".fc1.", ".weights_in."), (".fc2.", ".weights_out."))


def require_transformers() -> None:
    if find_spec("transformers") is None:
        raise VitlabError(
            "export.format=transformers checks its folder with that library; "
            "install vitlab's extra (pip install -e '.[transformers]')"
        )


def transformers_folder(classifier: Classifier, seed: int) -> Folder:
    spec, (_, vit) = classifier.spec, forms_of(classifier)
    load = partial(_load, has_head=bool(spec.num_classes))
    if vit is None or (kind := _model_type(vit, spec)) is None:
        if vit and vit.pooling == "both":
            raise InexpressibleError(
                "a head that reads both the class token and the mean of the patches, "
                "outside DINOv2's shape (square pictures, a whole MLP ratio and DINOv2's norms)"
            )
        wrapped = timm_folder(classifier, seed)
        documents = {"config.json": wrapped.documents["config.json"] | {"model_type": "timm_wrapper"}}
        return replace(wrapped, library="Transformers", documents=documents, load=load)
    weights = _trunk(vit, kind)
    if spec.num_classes:
        weights = {f"{kind}.{key}": tensor for key, tensor in weights.items()} | _head(vit, kind, spec)
    # Transformers' own processors resize and crop differently from timm's, which it also offers.
    processor = {"image_processor_type": "TimmWrapperImageProcessor", "pretrained_cfg": data_config(spec)}
    documents = {
        "config.json": _config(vit, kind, spec) | processor,
        "preprocessor_config.json": _nearest_processor(spec) | processor,
    }
    return Folder("Transformers", weights, documents, load)


def _load(path: Path, has_head: bool) -> Callable[[Tensor], Tensor]:
    from transformers import AutoModel, AutoModelForImageClassification
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = (AutoModelForImageClassification if has_head else AutoModel).from_pretrained(path)
    return lambda images: model(pixel_values=images)["logits" if has_head else "pooler_output"]


def _model_type(vit: PlainViT, spec: ModelSpec) -> str | None:
    """Return the library's own model that can hold the network, if there is one."""
    if vit.has_pre_norm or (vit.late_norm and vit.pooling in ("mean", "both")):
        return None
    # Without a head, ViT and DeiT would end in a pooler layer with random weights.
    if spec.num_classes and not (vit.is_gated or vit.has_layer_scale):
        if (vit.prefix_tokens, vit.pooling) == (1, "cls"):
            return "vit"
        if vit.prefix_tokens == 2 and vit.pooling in ("cls", "pair"):
            return "deit"
    _, height, width = spec.preprocessing.input_shape
    poolings = ("cls", "mean", "both") if spec.num_classes else ("cls",)
    if height == width and vit.pooling in poolings and _dinov2_ratio(vit):
        return "dinov2" if vit.prefix_tokens == 1 else "dinov2_with_registers"
    return None


def _dinov2_ratio(vit: PlainViT) -> int | None:
    """Return the whole `mlp_ratio` for which DINOv2 builds this MLP, if there is one."""
    if not vit.is_gated:
        return None if vit.hidden % vit.width else vit.hidden // vit.width
    ratio = round(1.5 * vit.hidden / vit.width)
    is_same = (int(vit.width * ratio * 2 / 3) + 7) // 8 * 8 == vit.hidden
    return ratio if is_same and vit.activation == "silu" else None


def _config(vit: PlainViT, kind: str, spec: ModelSpec) -> dict[str, Any]:
    task = "ForImageClassificationWithTeacher" if vit.pooling == "pair" else "ForImageClassification"
    config: dict[str, Any] = {
        "model_type": kind,
        "architectures": [_CLASSES[kind] + (task if spec.num_classes else "Model")],
        "image_size": spec.preprocessing.img_size,
        "num_channels": spec.preprocessing.input_shape[0],
        "patch_size": vit.patch_size,
        "hidden_size": vit.width,
        "num_hidden_layers": vit.depth,
        "num_attention_heads": vit.heads,
        "hidden_act": "gelu_pytorch_tanh" if vit.activation == "gelu_tanh" else vit.activation,
        "layer_norm_eps": vit.norm_eps,
    }
    if names := spec.classes or tuple(map(str, range(spec.class_count))):  # they also give the head's size
        config["id2label"] = dict(enumerate(names))
        config["label2id"] = {name: index for index, name in enumerate(names)}
    if kind in ("vit", "deit"):
        return config | {"intermediate_size": vit.hidden}
    registers = {"num_register_tokens": vit.prefix_tokens - 1} if vit.prefix_tokens > 1 else {}
    return config | {"mlp_ratio": _dinov2_ratio(vit), "use_swiglu_ffn": vit.is_gated} | registers


def _nearest_processor(spec: ModelSpec) -> dict[str, Any]:
    """Return the preprocessing in the library's usual keys, for programs that read only those."""
    steps = spec.preprocessing
    _, height, width = steps.input_shape
    size = {"height": int(height / steps.crop_pct), "width": int(width / steps.crop_pct)}
    return {
        "size": {"shortest_edge": size["height"]}
        if steps.crop_mode == "center" and height == width
        else size,
        "resample": int(Image.Resampling[steps.interpolation.upper()]),
        "do_center_crop": True,
        "crop_size": {"height": height, "width": width},
        "image_mean": steps.mean,
        "image_std": steps.std,
    }


def _trunk(vit: PlainViT, kind: str) -> Tensors:
    weights = {key: tensor for key, tensor in vit.weights.items() if not key.startswith("head.")}
    cls_token, others = weights.pop("cls_token").tensor_split([1], 1)
    positions = [torch.zeros(1, 2 if kind == "deit" else 1, vit.width), weights.pop("pos_embed")]
    embeddings = {"cls_token": cls_token, "position_embeddings": torch.cat(positions, 1)}
    if vit.prefix_tokens > 1:
        embeddings["distillation_token" if kind == "deit" else "register_tokens"] = others
    renames: tuple[tuple[str, str], ...] = _RENAMES + _VIT_RENAMES
    if kind.startswith("dinov2"):
        renames = _RENAMES + _GATED_RENAMES if vit.is_gated else _RENAMES
        embeddings["mask_token"] = torch.zeros(1, vit.width)
        scales = (f"blocks.{index}.ls{branch}.gamma" for index in range(vit.depth) for branch in (1, 2))
        weights = dict.fromkeys(scales, torch.ones(vit.width)) | weights
    renamed = {f"embeddings.{key}": tensor for key, tensor in embeddings.items()}
    for key, tensor in weights.items():
        for old, new in renames:
            key = key.replace(old, new)
        if ".qkv." in key:
            names = (key.replace("qkv", part) for part in ("query", "key", "value"))
            renamed |= dict(zip(names, tensor.chunk(3), strict=True))
        else:
            renamed[re.sub(r"^norm\.", "layernorm.", key)] = tensor
    return renamed


def _head(vit: PlainViT, kind: str, spec: ModelSpec) -> Tensors:
    weights = with_final_head(vit.weights, ["head."], spec)
    weight = weights["head.weight"]
    if kind.startswith("dinov2") and vit.pooling != "both":  # its head always reads both
        halves = [weight, torch.zeros_like(weight)]
        weight = torch.cat(halves if vit.pooling == "cls" else halves[::-1], 1)
    heads = {"classifier": {"weight": weight, "bias": weights["head.bias"]}}
    if vit.pooling == "pair":
        heads = dict(zip(("cls_classifier", "distillation_classifier"), paired_heads(weights), strict=True))
    return {f"{name}.{part}": tensor for name, head in heads.items() for part, tensor in head.items()}
