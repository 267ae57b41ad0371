"""A classifier as a folder for `timm.create_model("local-dir:FOLDER")`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import nn

from vitlab.models.classifier import Classifier
from vitlab.models.export_check import TOLERANCE
from vitlab.models.model_spec import ModelSpec
from vitlab.models.portable.folder import Folder, agreement_of, with_final_head
from vitlab.models.portable.forms import InexpressibleError, PlainViT, TimmNetwork, paired_heads
from vitlab.models.portable.reading import forms_of

TIMM_EPS = 1e-6  # of its ViTs' LayerNorms; a config file cannot state another
_MILD_GAINS = (1, 4, 16)
_WRITE_TO_STREAM = (".attn.proj.", ".mlp.fc2.")
_STEM = ("cls_token", "reg_token", "dist_token", "pos_embed", "patch_embed.", "norm_pre.")


def timm_folder(classifier: Classifier, seed: int) -> Folder:
    spec, (network, plain) = classifier.spec, forms_of(classifier)
    notes: tuple[str, ...] = ()
    if network is None:
        assert plain is not None
        network, notes = _with_timms_eps(_as_timm(plain, spec), plain.norm_eps, classifier, seed)
    elif network.norm_eps is not None:
        network, notes = _with_timms_eps(network, network.norm_eps, classifier, seed)
    layers = (get_pretrained_cfg(network.name) or timm.models.PretrainedCfg()).to_dict()
    settings = {key: layers[key] for key in ("first_conv", "classifier")} | {"num_classes": spec.class_count}
    config = {
        "architecture": network.name,
        "num_classes": spec.class_count,
        "label_names": list(spec.classes or ()),
        "model_args": dict(network.arguments),
        "pretrained_cfg": data_config(spec)
        | settings
        | {"fixed_input_size": "img_size" in network.arguments},
    }
    if spec.licence:
        config["pretrained_cfg"]["license"] = spec.licence  # type: ignore[index]
    weights = with_final_head(network.weights, network.head, spec)
    return Folder("timm", weights, {"config.json": config}, _load, notes)


def data_config(spec: ModelSpec) -> dict[str, Any]:
    """Return the arguments of timm's `create_transform`."""
    steps = spec.preprocessing
    names = ("mean", "std", "crop_pct", "interpolation", "crop_mode")
    return {"input_size": steps.input_shape} | {name: getattr(steps, name) for name in names}


def _load(path: Path) -> nn.Module:
    return timm.create_model(f"local-dir:{path}", pretrained=True).eval()


def _as_timm(vit: PlainViT, spec: ModelSpec) -> TimmNetwork:
    if vit.pooling == "both":
        raise InexpressibleError("a head that reads both the class token and the mean of the patches")
    is_pair, is_late = vit.pooling == "pair", vit.late_norm and vit.pooling == "mean"
    if is_pair and (vit.is_gated or vit.prefix_tokens > 2):
        raise InexpressibleError("a distillation token beside registers or a gated MLP")
    weights, rows = dict(vit.weights), len(vit.weights["blocks.0.mlp.fc1.weight"])
    weights["cls_token"], others = weights["cls_token"].tensor_split([1], 1)
    if vit.prefix_tokens > 1:
        weights["dist_token" if is_pair else "reg_token"] = others
    if vit.has_pre_norm:  # timm's stem then has no bias
        weights["pos_embed"] = weights["pos_embed"] + weights.pop("patch_embed.proj.bias")
    weights["pos_embed"] = torch.cat([torch.zeros(1, vit.prefix_tokens, vit.width), weights["pos_embed"]], 1)
    if is_late:
        weights |= {f"fc_norm.{part}": weights.pop(f"norm.{part}") for part in ("weight", "bias")}
    if is_pair and spec.num_classes:
        for name, head in zip(("head", "head_dist"), paired_heads(weights), strict=True):
            weights |= {f"{name}.{part}": tensor for part, tensor in head.items()}
    arguments = {
        "img_size": spec.preprocessing.img_size,
        "in_chans": spec.preprocessing.input_shape[0],
        "patch_size": vit.patch_size,
        "embed_dim": vit.width,
        "depth": vit.depth,
        "num_heads": vit.heads,
        "mlp_ratio": (rows + 0.5) / vit.width if rows % vit.width else rows / vit.width,  # timm rounds down
        "act_layer": vit.activation,
        "init_values": float(vit.has_layer_scale),
        "pre_norm": vit.has_pre_norm,
        "reg_tokens": 0 if is_pair else vit.prefix_tokens - 1,
        "global_pool": "avg" if vit.pooling == "mean" else "token",
        "fc_norm": is_late,
    }
    # These names choose only the classes of the network and of its MLP. The arguments state every size.
    name = "vit_giant_patch14_dinov2" if vit.is_gated else "vit_base_patch16_224"
    name = "deit_base_distilled_patch16_224" if is_pair else name
    return TimmNetwork(name, arguments, weights, ("head.", "head_dist."))


def _with_timms_eps(
    network: TimmNetwork, eps: float, classifier: Classifier, seed: int
) -> tuple[TimmNetwork, tuple[str, ...]]:
    """Return the network with weights that make up for timm's epsilon, and a note if it matters to users.

    LayerNorm(g·x) with timm's epsilon is LayerNorm(x) with that epsilon over g², so a gain g on the residual
    stream stands for any epsilon. The 1e-12 of Transformers' ViTs would take a gain of 1,000, which overflows
    float16, so smaller gains that agree closely enough come first.
    """
    exact, spec = math.sqrt(TIMM_EPS / eps), classifier.spec
    for gain in (*(gain for gain in _MILD_GAINS if gain < exact), exact):
        weights = {
            key: gain * tensor if key.startswith(_STEM) or any(p in key for p in _WRITE_TO_STREAM) else tensor
            for key, tensor in network.weights.items()
        }
        if gain == exact:
            break
        trial = timm.create_model(network.name, num_classes=spec.class_count, **network.arguments)
        trial.load_state_dict(with_final_head(weights, network.head, spec))
        if agreement_of(trial.eval(), classifier, seed).difference <= TOLERANCE:
            break
    note = (
        f"timm's LayerNorm has epsilon {TIMM_EPS:g}, not {eps:g}, so the residual stream is scaled "
        f"by {gain:g} to give the same outputs. In half precision, prefer bfloat16 to float16."
    )
    return replace(network, weights=weights), (note,) if gain > 1 else ()
