"""A backbone changed to fit a user's own tensors: their size, channels, pooling and head."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from timm.models.beit import Beit
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.backbones import Backbone, filled, shaped, split_weights
from vitlab.models.classifier import Classifier
from vitlab.models.converted_vit import CONVERTED
from vitlab.models.heads import Head, find_head, refuse_layers_on_the_path
from vitlab.models.model_spec import ModelSpec, Size, sides, size_in_words
from vitlab.models.timm_networks import head_prefixes, patch_count, patch_stride
from vitlab.models.vit_names import in_timm_names
from vitlab.models.vit_shapes import STEM, vit_arguments
from vitlab.models.weight_files import Weights

_SELF_DISTILLED = re.compile(r"teacher|student|momentum", re.IGNORECASE)


def is_head_alone(tensors: Mapping[str, Tensor]) -> bool:
    """Return whether the tensors are one linear layer, as in the files of DINOv2's classifiers."""
    shapes = {key.rpartition(".")[2]: tensor.dim() for key, tensor in tensors.items()}
    return len(tensors) == 2 and shapes == {"weight": 2, "bias": 1}


def with_own_weights(
    backbone: Backbone, stored: Weights, img_size: Size | None, head: Sequence[str] | None
) -> Classifier:
    """Return the backbone holding the stored tensors, by default at the size that they were trained at.

    `head` names the head's modules, and None leaves that to the shapes.
    """
    tensors = in_timm_names(stored.tensors)
    spec = backbone.spec.changed(classes=1)
    network = shaped(spec)
    spec = _with_pooling(spec.changed(channels=_channels(tensors, network)), network, tensors, stored)
    trained_size = _trained_size(backbone, network, tensors, stored, img_size)
    if img_size is None and trained_size != backbone.positions_size and not _is_dynamic(spec, stored):
        img_size = trained_size
    spec = spec.changed(img_size=img_size)
    network = shaped(spec)
    own = network.state_dict()
    # timm would interpolate these to fit, and so hide that the name is another model's.
    for key in sorted(own.keys() & tensors.keys()):
        is_fixed = key.startswith("patch_embed.") or (img_size is None and "relative_position_bias" in key)
        if is_fixed and tensors[key].numel() != own[key].numel():
            raise VitlabError(
                f"{key} has shape {list(tensors[key].shape)}, not {list(own[key].shape)} as in {spec.title}"
            )
    weights, unused, notes = split_weights(tensors, network, spec, trained_size)
    spare = {stored.prefix + key: tensor for key, tensor in unused.items()} | dict(stored.beside)
    found, prefixes = None, head_prefixes(network)
    is_whole = all(key in weights or key.startswith(prefixes) or "num_batches" in key for key in own)
    if is_whole and isinstance(network.get_classifier(), nn.Linear):
        spare = {stored.prefix + k: weights.pop(k) for k in list(weights) if k.startswith(prefixes)} | spare
        found = _head(spare, network, spec, stored, head)
    elif is_whole and head is not None:
        raise VitlabError(f"the head of {spec.title} is no single linear layer, so leave backbone.head out")
    if found:
        weights |= {prefixes[0] + key: tensor for key, tensor in found.tensors.items()}
        spare = {key: tensor for key, tensor in spare.items() if key.rpartition(".")[0] not in found.sources}
        if head is None:
            refuse_layers_on_the_path(spare, found, spec.preprocessing.input_shape[0])
        if found.width != network.get_classifier().in_features:
            spec = _as_converted(spec, network)
        if found.sources != (stored.prefix + prefixes[0][:-1],):
            notes.append(f"Its head is {', then '.join(found.sources)}.")
        if re.search(r"\.[1-9]\d*$", found.sources[0]):
            notes.append(f"Any layers without tensors before {found.sources[0]} are taken for dropout.")
    elif head is None and any(tensor.dim() == 2 and key.endswith("weight") for key, tensor in spare.items()):
        notes.append(
            "No unused layer is taken for a classifier, so it gives features; backbone.head names one."
        )
    classifier = filled(spec, weights, list(spare), found.layers if found else ()).noting(*notes)
    count = classifier.spec.class_count
    names = stored.record.class_names(count) or (
        backbone.spec.classes if count == backbone.spec.class_count else None
    )
    return replace(classifier, spec=replace(classifier.spec, classes=names or None))


def _head(
    spare: Mapping[str, Tensor], network: Any, spec: ModelSpec, stored: Weights, chosen: Sequence[str] | None
) -> Head | None:
    width, own = network.get_classifier().in_features, stored.prefix + head_prefixes(network)[0]
    widths = [width]
    is_dinov2 = "dinov2" in spec.title or any("mask_token" in key for key in stored.tensors)
    if is_dinov2 and "blocks.0.ls1.gamma" in network.state_dict():
        widths = [count * network.embed_dim for count in (1, 2, 5)]
    if chosen is None and _SELF_DISTILLED.search(stored.entry):  # a head beside these is a projection
        spare = {key: tensor for key, tensor in spare.items() if key.startswith(own) or "classif" in key}
    found = find_head(spare, widths, chosen, stored.prefix)
    if found is None and chosen is None:
        for key in (f"{own}weight", "weight"):
            if key in spare:
                raise VitlabError(
                    f"{key} has shape {list(spare[key].shape)}, but {spec.title} gives {width} features; "
                    "backbone.head=[] leaves the head out"
                )
    return found


def _as_converted(spec: ModelSpec, network: Any) -> ModelSpec:
    """Return timm's DINOv2 as the class whose head can read more than the class token."""
    if spec.timm_name == CONVERTED:
        return spec
    _, kwargs = vit_arguments(network.state_dict(), spec.preprocessing.img_size)
    kwargs |= {"num_heads": network.blocks[0].attn.num_heads, "img_size": None}
    return replace(spec, timm_name=CONVERTED, timm_kwargs=kwargs, origin=spec.title).changed()


def _channels(tensors: Mapping[str, Tensor], network: Any) -> int | None:
    first = getattr(network, "pretrained_cfg", {}).get("first_conv")
    stem = tensors.get(f"{first}.weight", tensors.get(STEM))
    if stem is None or stem.dim() != 4:
        return None
    if stem.shape[1] not in (1, 3):
        raise VitlabError(
            f"reads images of {stem.shape[1]} channels, and vitlab takes only RGB and grey ones"
        )
    return stem.shape[1]


def _with_pooling(spec: ModelSpec, network: Any, tensors: Mapping[str, Tensor], stored: Weights) -> ModelSpec:
    """Return the spec with the pooling that the last norm shows: `fc_norm` follows the patches' mean."""
    late, early = ("fc_norm.weight" in tensors), ("norm.weight" in tensors)
    if late == early or not hasattr(network, "fc_norm") or late == ("fc_norm.weight" in network.state_dict()):
        return spec
    if "global_pool" in stored.record.model_kwargs or getattr(network, "cls_token", None) is None:
        return spec
    return replace(spec, timm_kwargs=spec.timm_kwargs | {"global_pool": "avg" if late else "token"})


def _is_dynamic(spec: ModelSpec, stored: Weights) -> bool:
    """Return whether the network was trained at a recorded size, resizing its positions as it ran."""
    return bool(spec.timm_kwargs.get("dynamic_img_size")) and "img_size" in stored.record.preprocessing()


def _relative_patches(tensors: Mapping[str, Tensor], network: Any) -> int:
    """Return the patches of a square BEiT, whose tables have (2 × side - 1)² + 3 rows, or else 0."""
    rows = next((len(t) for key, t in tensors.items() if key.endswith("relative_position_bias_table")), 3)
    side = (math.isqrt(max(rows - 3, 0)) + 1) // 2
    return side**2 if isinstance(network, Beit) and (2 * side - 1) ** 2 + 3 == rows else 0


def _trained_size(
    backbone: Backbone, network: Any, tensors: Mapping[str, Tensor], stored: Weights, given: Size | None
) -> Size | None:
    """Return the size that the position embedding is for, if there is one."""
    spec, size = backbone.spec, backbone.spec.preprocessing.img_size
    if not (patches := patch_count(tensors, network) or _relative_patches(tensors, network)):
        return None
    stride, is_recorded = patch_stride(network), "img_size" in stored.record.preprocessing()
    stated = [size, given] if is_recorded else [given, size]
    for own in filter(None, stated):
        grid = network.patch_embed.grid_size if own == size else [side // stride for side in sides(own)]
        if math.prod(grid) == patches:
            return own
    side = math.isqrt(patches)
    if patches - side**2 > 1:  # some authors keep a position for the class token that timm drops
        rows = [count for count in range(side // 2, 2 * side + 1) if count and patches % count == 0]
        sizes = " or ".join(f"[{count * stride},{patches // count * stride}]" for count in rows)
        raise VitlabError(
            f"has positions for {patches} patches, which make no square, and no shape shows the grid; give "
            f"the trained size as backbone.img_size=[HEIGHT,WIDTH]{f', such as {sizes}' if sizes else ''}"
        )
    shown = size if (side, side) == tuple(network.patch_embed.grid_size) else side * stride
    is_contradicted = is_recorded and shown not in (size, backbone.positions_size)
    if is_contradicted and given is None and not _is_dynamic(spec, stored):
        raise VitlabError(
            f"{stored.record.source} records {size_in_words(size)}, but the position embedding is for "
            f"{size_in_words(shown)}; give the size to use as backbone.img_size"
        )
    return shown
