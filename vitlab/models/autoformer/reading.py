"""AutoFormer networks from official supernet checkpoints, and from subnets retrained by AZ-NAS."""

import math
from collections.abc import Mapping

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.autoformer.modules import AutoFormer
from vitlab.models.autoformer.qkv_order import settle_qkv_order
from vitlab.models.family import Imported
from vitlab.models.weight_files import Weights, load_exactly, simplest_ratio
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, AutoFormerArch

# Without these flags the official script trains another network, whose tensors may have the same shapes.
_NEEDED_FLAGS = {
    "gp": "its head reads the class token",
    "change_qkv": "its heads are not 64 channels wide",
}


def autoformer_arch(tensors: Mapping[str, Tensor]) -> AutoFormerArch:
    """Return the architecture that has the shapes of `tensors`."""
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


def read_autoformer(weights: Weights, qkv_order: str) -> Imported:
    """Return the architecture and the tensors, with the qkv rows in vitlab's order."""
    for flag, difference in _NEEDED_FLAGS.items():
        if weights.record.arguments.get(flag) is False:
            raise VitlabError(f"was trained without --{flag}, so {difference}, unlike vitlab's AutoFormer")
    if not any(".rel_pos_embed_k." in key for key in weights.tensors):
        raise VitlabError(
            "has no relative positions, so it is no AutoFormer; for a vitbench network, give arch"
        )
    arch, tensors = autoformer_arch(weights.tensors), dict(weights.tensors)
    # Only whole tensors can show their order.
    load_exactly(AutoFormer(arch, seed=None), tensors, "AutoFormer")
    order, evidence = settle_qkv_order(weights, arch, qkv_order)
    if order == "plain":
        for key in (f"blocks.{index}.attn.qkv.weight" for index in range(arch.depth)):
            tensors[key] = tensors[key].unflatten(0, (3, -1)).transpose(0, 1).flatten(0, 1)
    is_supernet = order == "interleaved" and len(set(arch.blocks)) == 1
    return Imported(arch, tensors, is_supernet, f", with qkv rows in {order} order, {evidence}")
