"""Which forward passes multiply in bfloat16. `make bench ARGS=precision` has the evidence."""

from collections.abc import Iterable

import torch

from vitlab.models.family import networks_of
from vitlab.models.products import has_fast_bfloat16
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.spaces.architecture import Architecture

AUTO, FULL, MIXED = PRECISIONS = ("auto", "32-true", "bf16-mixed")
# At initialisation these are small, so rounding them moves an entropy by millionths. It moves the entropies
# of norms' outputs and of the residual stream, and every minimum eigenvalue, by far more. The
# entropies of `qkv` move as little, but so many of them nearly tie that their order changes.
STEADY_FEATURES = {"mhsa_out", "m1", "m2"}


def keeps_its_ranking(proxy: FeatureProxy) -> bool:
    return (proxy.kind, proxy.axis) == ("softmax", "token") and {*proxy.feature_names} <= STEADY_FEATURES


def automatic_precision(proxies: Iterable[FeatureProxy], arch: Architecture, device: torch.device) -> str:
    """Return the precision of one pass for all of `proxies`, through seeded networks like `arch`."""
    is_harmless = all(map(keeps_its_ranking, proxies)) and networks_of(arch).ranks_in_bfloat16(arch)
    return MIXED if is_harmless and has_fast_bfloat16(device) else FULL
