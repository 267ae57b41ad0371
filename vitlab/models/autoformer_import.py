"""AutoFormer networks from official supernet checkpoints, and from subnets retrained by AZ-NAS."""

import math
from collections.abc import Mapping

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.autoformer import AutoFormer
from vitlab.models.qkv_order import settle_qkv_order
from vitlab.models.weight_files import Weights, load_exactly
from vitlab.spaces.architecture import Geometry, hidden_width
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, AutoFormerArch

# Without these flags the official script trains another network, whose tensors may have the same shapes.
_NEEDED_FLAGS = {
    "gp": "its head reads the class token",
    "change_qkv": "its heads are not 64 channels wide",
}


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


def autoformer_from_weights(weights: Weights, qkv_order: str = "auto") -> tuple[AutoFormer, str, str]:
    """Return the network, the order in which its qkv rows were read, and the evidence for that order."""
    for flag, difference in _NEEDED_FLAGS.items():
        if weights.record.arguments.get(flag) is False:
            raise VitlabError(f"was trained without --{flag}, so {difference}, unlike vitlab's AutoFormer")
    if not any(".rel_pos_embed_k." in key for key in weights.tensors):
        raise VitlabError(
            "has no relative positions, so it is no AutoFormer; for a vitbench network, give arch"
        )
    network = AutoFormer(autoformer_arch(weights.tensors))
    load_exactly(network, weights.tensors, "AutoFormer")
    qkv_order, evidence = settle_qkv_order(weights, network.arch, qkv_order)
    if qkv_order == "plain":
        for index in range(network.arch.depth):
            weight = network.block(index).attn.qkv.weight.detach()
            weight.copy_(weight.unflatten(0, (3, -1)).transpose(0, 1).flatten(0, 1).clone())
    return network.eval(), qkv_order, evidence
