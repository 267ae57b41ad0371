"""Finding out in which order an AutoFormer checkpoint keeps the rows of Q, K and V.

The official code and vitlab interleave them (Q, K, V, Q, K, V, ...). AZ-NAS writes all of Q, then K, then V,
under the same names and with the same shapes.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from scipy.special import chdtri
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.weight_files import Weights
from vitlab.spaces.autoformer.architecture import HEAD_WIDTH, AutoFormerArch

QKV_ORDERS = ("auto", "interleaved", "plain")
CHANCE = 1e-9  # that the wrong order's alignment passes the threshold
MARGIN = 4  # by this factor, the right order's alignment must also exceed the other's
# Width and depth of the Tiny and Base supernets, which are wider than any subnet. Small's is a subnet too.
_ONLY_SUPERNETS = ((256, 14), (640, 16))


def alignment(tensors: Mapping[str, Tensor], depth: int, order: str) -> float:
    """Return how consistently the weights that `order` pairs up point the same way, or opposite ways.

    Training aligns a channel's Q row with its K row, and its V row with its column of the output projection.
    In the wrong order, and before training, the cosine of a pair is as often negative as positive. The
    result, a sum of squared z-scores, is then about chi-squared with 2 * depth degrees of freedom.
    """
    total = 0.0
    for block in range(depth):
        qkv, projection = (tensors[f"blocks.{block}.attn.{name}.weight"].float() for name in ("qkv", "proj"))
        q, k, v = qkv.chunk(3) if order == "plain" else qkv.unflatten(0, (-1, 3)).unbind(1)
        for cosines in (F.cosine_similarity(q, k), F.cosine_similarity(v, projection.T)):
            total += float(torch.nan_to_num(cosines.sum().square() / cosines.square().sum()))
    return total


def order_from_values(tensors: Mapping[str, Tensor], depth: int) -> str | None:
    """Return the order that the trained weights show, or None if they show neither clearly."""
    (lower, _), (higher, order) = sorted((alignment(tensors, depth, name), name) for name in QKV_ORDERS[1:])
    return order if higher > max(chdtri(2 * depth, CHANCE), MARGIN * lower) else None


def settle_qkv_order(weights: Weights, arch: AutoFormerArch, stated: str) -> tuple[str, str]:
    """Return the order and the evidence for it, in words. Without evidence, ask for the order."""
    if stated not in QKV_ORDERS:
        raise VitlabError(unknown_name("qkv_order", stated, QKV_ORDERS))
    if stated != "auto":
        return stated, "as supernet.qkv_order says"
    if order := order_from_values(weights.tensors, arch.depth):
        return order, "as the trained weights show"
    if weights.records_module("grid"):  # no other implementation has one of this name
        return "interleaved", "as vitlab's own network saved them"
    is_uniform = len(set(arch.blocks)) == 1
    has_supernet_shape = is_uniform and HEAD_WIDTH * arch.num_heads[0] == arch.embed_dim
    if has_supernet_shape and (arch.embed_dim, arch.depth) in _ONLY_SUPERNETS:
        return "interleaved", "as it has the size of an official supernet"
    if (arguments := weights.record.arguments).get("change_qkv"):
        if not is_uniform:  # the official script saves the whole supernet, whose blocks are all alike
            return "plain", "as only AZ-NAS's script saves a subnet alone"
        if has_supernet_shape and arguments.get("mode") != "retrain":  # AZ-NAS only retrains
            return "interleaved", "as the official script trained it as a supernet"
    raise VitlabError(
        "does not show the order of its qkv rows; valid choices: supernet.qkv_order=interleaved for a file "
        "from the official AutoFormer code or from vitlab, supernet.qkv_order=plain for one from AZ-NAS"
    )
