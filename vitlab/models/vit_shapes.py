"""What a state dict's shapes show of a ViT, and which of timm's published ones have them."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.converted_vit import CONVERTED, CONVERTED_BEIT, CONVERTED_DEIT
from vitlab.models.model_spec import Size, sides
from vitlab.models.timm_networks import filtered, is_part_of
from vitlab.models.weight_files import simplest_ratio

STEM = "patch_embed.proj.weight"
_HOMES = ("vision_transformer", "deit", "beit")
_VARYING = re.compile(r"^(head|norm\.|fc_norm\.)")  # with the classes and the pooling
_SIZED = re.compile(r"^pos_embed|^patch_embed\.proj\.weight|relative_position_bias")
_MLP = (("fc1", "w12"), ("fc2", "w3"))  # timm's names, and DINOv2's
_NARROWEST_HEAD, _CLEAR_EVIDENCE = 8, 10  # channels; standard errors


def is_plain_vit(tensors: Mapping[str, Tensor]) -> bool:
    return STEM in tensors and tensors[STEM].dim() == 4 and "blocks.0.attn.qkv.weight" in tensors


def is_staged(tensors: Mapping[str, Tensor]) -> bool:
    """Return whether the network has attention of several widths."""
    return len({t.shape[-1] for key, t in tensors.items() if key.endswith("qkv.weight") and t.dim() == 2}) > 1


def vit_arguments(tensors: Mapping[str, Tensor], size: Size | None) -> tuple[str, dict[str, Any]]:
    """Return the converted network with these shapes, and its arguments but for the heads and the size.

    Names are timm's or those that its filters know. `size` is the trained one, where that is known.
    """
    width, _, patch, _ = tensors[STEM].shape
    block = {key.removeprefix("blocks.0."): t for key, t in tensors.items() if key.startswith("blocks.0.")}
    first, second = (block.get(f"mlp.{a}.weight", block.get(f"mlp.{b}.weight")) for a, b in _MLP)
    if first is None or second is None:
        raise VitlabError(f"is no whole ViT: it lacks blocks.0.mlp.fc{1 if first is None else 2}.weight")
    kwargs: dict[str, Any] = {
        "patch_size": patch,
        "embed_dim": width,
        "depth": len({key.split(".")[1] for key in tensors if key.startswith("blocks.")}),
        "mlp_ratio": simplest_ratio(width, len(first)),
        "qkv_bias": "attn.qkv.bias" in block or "attn.q_bias" in block,
        "init_values": 1.0 if "ls1.gamma" in block or "gamma_1" in block else None,
        "norm_eps": 1e-6,
    }
    if "attn.q_bias" in block:
        return CONVERTED_BEIT, kwargs | {
            "use_abs_pos_emb": "pos_embed" in tensors,
            "use_rel_pos_bias": "attn.relative_position_bias_table" in block,
            "use_shared_rel_pos_bias": "rel_pos_bias.relative_position_bias_table" in tensors,
        }
    if "dist_token" in tensors:
        return CONVERTED_DEIT, kwargs
    registers = tensors.get("reg_token", tensors.get("register_tokens"))
    count = 0 if registers is None else registers.shape[1]
    options = {
        "reg_tokens": count,
        "no_embed_class": "register_tokens" in tensors or _has_patch_positions_only(tensors, count, size),
        "pre_norm": "norm_pre.weight" in tensors,
        "qk_norm": "attn.q_norm.weight" in block,
    }
    kwargs |= {"swiglu": len(first) == 2 * second.shape[1], "mean_in_head": False, "act_layer": "gelu"}
    if "cls_token" not in tensors:
        pooling = "map" if "attn_pool.latent" in tensors else "avg"
        kwargs |= {"class_token": False, "global_pool": pooling, "fc_norm": "fc_norm.weight" in tensors}
    return CONVERTED, kwargs | {key: value for key, value in options.items() if value}


def _has_patch_positions_only(tensors: Mapping[str, Tensor], registers: int, size: Size | None) -> bool:
    count = tensors["pos_embed"].shape[1] if "pos_embed" in tensors else 0
    patches = size and math.prod(side // tensors[STEM].shape[-1] for side in sides(size))
    without_prefix = max(count - registers - ("cls_token" in tensors), 0)
    if without_prefix == patches or math.isqrt(without_prefix) ** 2 == without_prefix:
        return False
    # A square count may also be a class token and (n - 1) × (n + 1) patches, so it needs a second sign.
    is_usual = registers > 0 or any(key.endswith(("ls1.gamma", "gamma_1")) for key in tensors)
    return count == patches or (is_usual and math.isqrt(count) ** 2 == count)


def published_with_shapes(tensors: Mapping[str, Tensor], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return timm's ViTs that have these tensors, at any size and with any head, without their weights."""
    found = {}
    for name, network in _published(kwargs["patch_size"], kwargs["embed_dim"]).items():
        own, weights = network.state_dict(), filtered(tensors, network)
        has_all = all(
            key in weights and (_SIZED.search(key) or weights[key].shape == tensor.shape)
            for key, tensor in own.items()
            if not _VARYING.match(key)
        )
        has_more = any(
            key not in own and not _VARYING.match(key) and is_part_of(network, key) for key in weights
        )
        has_same_positions = getattr(network, "no_embed_class", False) == kwargs.get("no_embed_class", False)
        if has_all and not has_more and (has_same_positions or "cls_token" not in own):
            found[name] = network
    return found


@cache
def _published(patch: int, width: int) -> dict[str, Any]:
    found = {}
    for home in _HOMES:
        for name in sorted(timm.list_models(f"*patch{patch}_*", module=home), key=len):
            with suppress(Exception), torch.device("meta"):  # a few take no other depth, or need data
                if timm.create_model(name, depth=0).embed_dim == width:  # far quicker than the whole
                    found[name] = timm.create_model(name)
    return found


def behaviour(network: Any) -> tuple[Any, ...]:
    """Return what changes a published ViT's outputs but none of its shapes, the number of heads first."""
    block = network.blocks[0]
    activation = type(getattr(block.mlp, "act", None)).__name__
    return block.attn.num_heads, type(block), activation, getattr(block.norm1, "eps", None)


def possible_heads(width: int) -> list[int]:
    return [count for count in range(1, width // _NARROWEST_HEAD + 1) if width % count == 0] or [1]


def heads_shown(tensors: Mapping[str, Tensor]) -> int | None:
    """Return the number of attention heads that the weights show, if they do.

    In a trained head, two channels whose query rows point alike tend to have key rows that do too. Channels
    of different heads have less of that, so the agreement of the signs has a block for each head.
    """
    layers = [t.float() for key, t in tensors.items() if re.fullmatch(r"blocks\.\d+\.attn\.qkv\.weight", key)]
    width = layers[0].shape[1]
    pairs = [layer.chunk(3)[:2] for layer in layers if layer.shape == (3 * width, width)]
    rows, columns = torch.triu_indices(width, width, 1)
    agreement = sum((((q @ q.T) * (k @ k.T)).sign()[rows, columns] for q, k in pairs), torch.zeros(len(rows)))
    scores = {}
    for count in possible_heads(width)[1:]:
        is_same_head = (rows * count // width == columns * count // width).float()
        correlation = F.cosine_similarity(
            agreement - agreement.mean(), is_same_head - is_same_head.mean(), dim=0
        )
        scores[count] = float(correlation) * math.sqrt(len(rows))
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > _CLEAR_EVIDENCE else None
