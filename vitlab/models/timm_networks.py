"""timm's networks, built offline from a description."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

import timm
import torch
from timm.layers import resample_abs_pos_embed
from timm.models import model_entrypoint, split_model_name_tag
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.converted_vit import CONVERTED, ConvertedViT
from vitlab.models.model_spec import ModelSpec, size_in_words
from vitlab.models.seeding import seeded
from vitlab.models.training_records import TrainingRecord

# A description comes from a file, and must not make timm read or fetch anything.
_LOADING_KWARGS = ("pretrained", "checkpoint_path", "cache_dir")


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
    if name != CONVERTED:
        require_timm_name(name)
    kwargs = building_arguments(spec)
    kwargs |= {"num_classes": spec.num_classes} | ({"drop_path_rate": drop_path} if drop_path else {})
    build: Any = ConvertedViT if name == CONVERTED else partial(timm.create_model, name)
    try:
        with seeded(seed):
            network = build(**kwargs)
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


def translated(weights: Mapping[str, Tensor], network: nn.Module, spec: ModelSpec) -> dict[str, Tensor]:
    """Return `weights` after timm's filter, which resizes positions and renames the authors' keys."""
    if isinstance(network, ConvertedViT):
        return network.with_resized_positions(weights)
    home = sys.modules[model_entrypoint(split_model_name_tag(str(spec.timm_name))[0]).__module__]
    # Some models have no filter, and foreign keys can trip one; loading then names the tensor at fault.
    with suppress(Exception):
        weights = home.checkpoint_filter_fn(dict(weights), network)
    return dict(weights) | _resized_positions(weights.get("pos_embed"), network)


def size_of_positions(table: Tensor | None, network: Any, size: int) -> int | None:
    """Return the image size that the position embedding `table` is for. `network` is built for `size` px."""
    grid = getattr(getattr(network, "patch_embed", None), "grid_size", None)
    own = getattr(network, "pos_embed", None)
    if table is None or not grid or not isinstance(own, Tensor) or (table.dim(), own.dim()) != (3, 3):
        return None
    patches = table.shape[1] - (own.shape[1] - math.prod(grid))
    side = math.isqrt(max(patches, 0))
    if not side or patches - side**2 > 1:  # some authors keep a position for the class token that timm drops
        return None
    return size if side == grid[0] else side * network.patch_embed.patch_size[0] * _stem_stride(network)


def _stem_stride(network: Any) -> int:
    """Return the factor by which a hybrid's convolutions shrink the image before it is cut into patches."""
    return int(getattr(network.patch_embed, "feature_ratio", (1,))[0])


def _resized_positions(table: Tensor | None, network: Any) -> dict[str, Tensor]:
    """Return a plain table [1, tokens, width] resized, for models such as CaiT whose filter does not."""
    grid = getattr(getattr(network, "patch_embed", None), "grid_size", None)
    wanted = getattr(network, "pos_embed", None)
    if table is None or not grid or not isinstance(wanted, Tensor) or (table.dim(), wanted.dim()) != (3, 3):
        return {}
    prefix = wanted.shape[1] - math.prod(grid)
    patches = table.shape[1] - prefix
    if prefix < 0 or patches < 1 or math.isqrt(patches) ** 2 != patches:
        return {}
    return {"pos_embed": resample_abs_pos_embed(table, list(grid), num_prefix_tokens=prefix)}
