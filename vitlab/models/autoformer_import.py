"""AutoFormer networks from official supernet checkpoints, and from subnets retrained by AZ-NAS."""

import math
from collections.abc import Mapping

from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.autoformer import AutoFormer
from vitlab.models.weight_files import Weights, load_exactly
from vitlab.spaces.architecture import HEAD_WIDTH, AutoFormerArch, Geometry, hidden_width

QKV_ORDERS = ("auto", "interleaved", "plain")


def simplest_ratio(width: int, hidden: int) -> float:
    """The MLP ratio with the fewest decimals that gives `hidden` channels."""
    candidates = (math.ceil(hidden * 10**digits / width) / 10**digits for digits in range(8))
    return next(ratio for ratio in candidates if hidden_width(width, ratio) == hidden)


def autoformer_arch(tensors: Mapping[str, Tensor]) -> AutoFormerArch:
    """The architecture that a state dict's shapes spell."""
    try:
        width, _, patch, _ = tensors["patch_embed_super.proj.weight"].shape
        blocks = range(1 + max(int(key.split(".")[1]) for key in tensors if key.startswith("blocks.")))
        grid = math.isqrt(tensors["pos_embed"].shape[1] - 1)
        return AutoFormerArch(
            width,
            tuple(len(tensors[f"blocks.{i}.attn.qkv.weight"]) // (3 * HEAD_WIDTH) for i in blocks),
            tuple(simplest_ratio(width, len(tensors[f"blocks.{i}.fc1.weight"])) for i in blocks),
            Geometry(grid * patch, patch, len(tensors["head.weight"])),
        )
    except KeyError as error:
        raise VitlabError(f"is no whole AutoFormer checkpoint: it lacks {error.args[0]}") from error
    except (ValueError, IndexError, TypeError) as error:
        raise VitlabError("is no AutoFormer checkpoint: its tensors have other shapes") from error


def _has_supernet_shape(arch: AutoFormerArch) -> bool:
    """Official supernets, unlike searched subnets, are uniform and as wide in attention as elsewhere."""
    return len(set(arch.blocks)) == 1 and HEAD_WIDTH * arch.num_heads[0] == arch.embed_dim


def autoformer_from_weights(weights: Weights, qkv_order: str = "auto") -> tuple[AutoFormer, str]:
    """The network, and the order in which the rows of its qkv weights were read."""
    if qkv_order not in QKV_ORDERS:
        raise VitlabError(unknown_name("qkv_order", qkv_order, QKV_ORDERS))
    if not any(".rel_pos_embed_k." in key for key in weights.tensors):
        raise VitlabError(
            "has no relative positions, so it is no AutoFormer; for a vitbench network, give arch"
        )
    network = AutoFormer(autoformer_arch(weights.tensors))
    if qkv_order == "auto":
        # Only vitlab's class has a module `grid`, so its bare state dicts are known too.
        is_interleaved = "grid" in weights.modules or _has_supernet_shape(network.arch)
        qkv_order = "interleaved" if is_interleaved else "plain"
    load_exactly(network, weights.tensors, "AutoFormer")
    if qkv_order == "plain":
        for index in range(network.arch.depth):
            weight = network.block(index).attn.qkv.weight.detach()
            weight.copy_(weight.unflatten(0, (3, -1)).transpose(0, 1).flatten(0, 1).clone())
    return network.eval(), qkv_order
