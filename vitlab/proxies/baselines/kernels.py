"""Proxies from the spectrum of a matrix of similarities, between images or between tokens."""

import math
from collections import Counter
from random import Random

import torch
from torch import Tensor, nn

from vitlab.models.family import tap_features
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.weights import gradients, total
from vitlab.proxies.measures import least_eigenvalues

MECO_TOKENS = 8
# The outputs of the patch embedding, and of each block's LayerNorms, linear layers and GELU.
MECO_FEATURES = ("ep", "ln_ep_out", "qkv", "mhsa_out", "ln_2_sc_out", "m1", "gelu_out", "m2")


def te_score(network: nn.Module, batch: ProxyBatch) -> float:
    """Return minus the condition number of the images' tangent kernel (Chen et al., 2021)."""
    each = [gradients(network(image).sum(), network.parameters()) for image in batch.images.split(1)]
    kernel = batch.images.new_zeros(len(each), len(each), dtype=torch.float64)
    for slopes in zip(*each, strict=True):
        rows = torch.stack(slopes).flatten(1).double()
        kernel += rows @ rows.T
    least, most = torch.linalg.eigvalsh(kernel)[[0, -1]].tolist()
    return -most / least if least > 0 else -math.inf


@torch.no_grad()
def naswot(network: nn.Module, batch: ProxyBatch) -> float:
    """Return log |det K|, K counting the GELU inputs whose sign two images share (Mellor et al., 2021)."""
    kernel = batch.images.new_zeros(len(batch.images), len(batch.images), dtype=torch.float64)

    def count(feature: str, tensor: Tensor) -> None:
        if feature == "m1":
            signs = torch.where(tensor.flatten(1) > 0, 1.0, -1.0).double()
            kernel.add_((signs @ signs.T + signs.shape[1]) / 2 + 0 * tensor.sum())  # NaN stays NaN

    tap_features(network, batch.arch, batch.images, count, ["m1"])
    return float(torch.linalg.slogdet(kernel).logabsdet)


@torch.no_grad()
def meco(network: nn.Module, batch: ProxyBatch) -> float:
    """Return the images' mean MeCo (Jiang et al., 2023).

    That is Σ (n/8)·λ_min of the Pearson matrix of 8 random tokens.
    """
    terms: list[Tensor] = []
    seen: Counter[str] = Counter()

    def measure(feature: str, tensor: Tensor) -> None:
        if feature in MECO_FEATURES:
            tokens, rng = tensor.shape[1], Random(f"{batch.seed} {feature} {seen[feature]}")
            drawn = rng.sample(range(tokens), min(MECO_TOKENS, tokens))
            terms.append(least_eigenvalues(tensor[:, drawn], [len(drawn)])[0].mean() * tokens / len(drawn))
            seen[feature] += 1

    tap_features(network, batch.arch, batch.images, measure, ["m1"])
    return total(terms)
