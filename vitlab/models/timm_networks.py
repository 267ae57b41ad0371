"""timm's networks, built offline from a description."""

import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models import model_entrypoint, vision_transformer
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.converted_vit import CONVERTED_NETWORKS, ConvertedViT
from vitlab.models.heads import build_head
from vitlab.models.model_spec import ModelSpec, Size, sides, size_in_words
from vitlab.models.seeding import seeded
from vitlab.models.training_records import TrainingRecord

# A description comes from a file, and must not make timm read or fetch anything.
_LOADING_KWARGS = ("pretrained", "checkpoint_path", "cache_dir")
_COUNTERS = ("total_ops", "total_params", "relative_position_index")  # thop's, and one that is computed
_TOKENS = re.compile(r"(?!mask|decoder)\w*(_tokens?|pos_embed\w*)")


def require_timm_name(name: str) -> None:
    if not timm.is_model(name):
        nearest = get_close_matches(name.lower(), timm.list_models(), n=3)
        hint = f" (did you mean {' or '.join(nearest)}?)" if nearest else ""
        raise VitlabError(
            f"unknown model {name!r}{hint}; valid choices: a name from timm.list_models(), "
            "a hub name such as facebook/dinov2-small, or a model's folder"
        )


def recorded_name(record: TrainingRecord) -> str | None:
    """Return the timm name that a training script recorded. A file never makes vitlab fetch a model."""
    for name in record.model_names:
        name = name.rpartition(":")[2].removeprefix("timm/")
        for candidate in (name, f"{name}_224"):  # MAE's names lack the size
            if timm.is_model(candidate):
                return candidate
    return None


def building_arguments(spec: ModelSpec) -> dict[str, Any]:
    """Return those of `timm_kwargs` that are safe to pass on, and that no run sets for itself."""
    unwanted = (*_LOADING_KWARGS, "drop_path_rate", "num_classes")
    return {key: value for key, value in spec.timm_kwargs.items() if not key.startswith(unwanted)}


def build_timm(spec: ModelSpec, seed: int, drop_path: float) -> tuple[nn.Module, bool]:
    """Return the network with initial weights, and whether it took `drop_path`."""
    name, shape = str(spec.timm_name), spec.preprocessing.input_shape
    if name not in CONVERTED_NETWORKS:
        require_timm_name(name)
    kwargs = building_arguments(spec)
    kwargs |= {"num_classes": spec.num_classes} | ({"drop_path_rate": drop_path} if drop_path else {})
    build: Any = CONVERTED_NETWORKS.get(name) or partial(timm.create_model, name)
    try:
        with seeded(seed):
            network = build(**kwargs)
            if spec.head_layers:
                head = build_head(network.get_classifier().in_features, spec.head_layers, spec.num_classes)
                network.set_submodule(head_prefixes(network)[0][:-1], head)
            if getattr(network, "pretrained_cfg", {}).get("input_size") != shape:
                with torch.no_grad():  # most networks show only when they run that a size does not suit them
                    network.eval()(torch.zeros(1, *shape))
    except (TypeError, ValueError, AssertionError, RuntimeError, ZeroDivisionError) as error:
        if drop_path and isinstance(error, TypeError):  # any other cause fails again without drop-path
            return build_timm(spec, seed, 0.0)[0], False
        size = size_in_words(spec.preprocessing.img_size)
        raise VitlabError(
            f"{spec.title} cannot be built for {size} (see backbone.img_size): {error}"
        ) from error
    return network.train(), True


def head_prefixes(network: Any) -> tuple[str, ...]:
    """Return what the keys of the head's tensors start with. A distilled model has two heads."""
    found = network.get_classifier()
    heads = found if isinstance(found, tuple | list) else (found,)
    return tuple(f"{name}." for name, module in network.named_modules() if any(module is h for h in heads))


def is_part_of(network: nn.Module, key: str) -> bool:
    """Return whether a tensor of this name would act within the network, so that it cannot be left out."""
    first = key.partition(".")[0]
    return not key.endswith(_COUNTERS) and (hasattr(network, first) or bool(_TOKENS.fullmatch(first)))


def filtered(weights: Mapping[str, Tensor], network: Any) -> dict[str, Tensor]:
    """Return `weights` after timm's filter, which resizes positions and renames the authors' keys."""
    name = getattr(network, "pretrained_cfg", {}).get("architecture", "")
    home = sys.modules[(model_entrypoint(name) if timm.is_model(name) else type(network)).__module__]
    weights, options = dict(weights), {}
    if isinstance(network, vision_transformer.VisionTransformer):
        # Transformers antialiases only for DINOv2 with registers, and timm always.
        antialias = bool(name) or (isinstance(network, ConvertedViT) and network.no_embed_class)
        home, options = vision_transformer, {"adapt_layer_scale": True, "antialias": antialias}
        if "register_tokens" in weights:  # the filter knows DINOv2 by its mask, and adds to its class token
            weights = {"mask_token": torch.zeros(1)} | {
                key: tensor.float() for key, tensor in weights.items()
            }
    # Some models have no filter, and foreign keys can trip one; loading then names the tensor at fault.
    with suppress(Exception):
        return dict(home.checkpoint_filter_fn(dict(weights), network, **options))
    return weights


def translated(
    weights: Mapping[str, Tensor], network: Any, old_size: Size | None = None
) -> dict[str, Tensor]:
    """Return `weights` as the network takes them. `old_size` is what their positions are for, if known."""
    table, patches, result = (
        weights.get("pos_embed"),
        patch_count(weights, network),
        filtered(weights, network),
    )
    if table is None or not patches or "register_tokens" in weights:
        return result
    grid, side = list(network.patch_embed.grid_size), math.isqrt(patches)
    old = [own // patch_stride(network) for own in sides(old_size)] if old_size else []
    if math.prod(old) != patches:
        old = grid if math.prod(grid) == patches else [side, side]
    # Filters take the old grid for a square, and some, such as CaiT's, leave the positions alone.
    is_done = (
        old[0] == old[1] and old != grid and result.get("pos_embed", table).shape == network.pos_embed.shape
    )
    if math.prod(old) == patches and not is_done:
        prefix = table.shape[1] - patches
        result["pos_embed"] = table if old == grid else resampled_positions(table, old, grid, prefix)
    return result


def resampled_positions(table: Tensor, old: list[int], new: list[int], prefix: int) -> Tensor:
    """Return the table for the grid `new`. timm's function skips a square one of as many patches."""
    plane = table[:, prefix:].float().unflatten(1, old).permute(0, 3, 1, 2)
    plane = F.interpolate(plane, new, mode="bicubic", antialias=True)
    return torch.cat([table[:, :prefix].float(), plane.flatten(2).mT], 1)


def patch_count(weights: Mapping[str, Tensor], network: Any) -> int:
    """Return how many patches the position embedding in `weights` is for, or 0 without such a table."""
    grid = getattr(getattr(network, "patch_embed", None), "grid_size", None)
    table, own = weights.get("pos_embed"), getattr(network, "pos_embed", None)
    if table is None or not grid or not isinstance(own, Tensor) or (table.dim(), own.dim()) != (3, 3):
        return 0
    prefix = 1 if "register_tokens" in weights else own.shape[1] - math.prod(grid)
    return max(table.shape[1] - prefix, 0) if prefix >= 0 else 0


def patch_stride(network: Any) -> int:
    """Return the pixels from one patch to the next. A hybrid's convolutions shrink the image first."""
    embed = network.patch_embed
    return int(embed.patch_size[0] * getattr(embed, "feature_ratio", (1,))[0])
