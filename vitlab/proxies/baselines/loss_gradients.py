"""Proxies from the gradient of cross-entropy on labelled images."""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.weights import gradients, layer_weights, total


def _losses(network: nn.Module, batch: ProxyBatch, rows: slice = slice(None)) -> Iterator[Tensor]:
    """Yield terms that add up to the mean cross-entropy, so that one pass at a time is in memory."""
    assert batch.labels is not None
    images, labels = batch.images[rows], batch.labels[rows]
    for some, theirs in zip(images.split(batch.batch_size), labels.split(batch.batch_size), strict=True):
        yield F.cross_entropy(network(some), theirs, reduction="sum") / len(images)


def _summed_gradients(objectives: Iterable[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    sums = [torch.zeros_like(weight) for weight in weights]
    for objective in objectives:
        for running, gradient in zip(sums, gradients(objective, weights), strict=True):
            running += gradient
    return sums


def snip(network: nn.Module, batch: ProxyBatch) -> float:
    """Return Σ |W ⊙ G| (Lee et al., 2019)."""
    weights = list(layer_weights(network).values())
    slopes = _summed_gradients(_losses(network, batch), weights)
    return total((weight * slope).abs() for weight, slope in zip(weights, slopes, strict=True))


def grasp(network: nn.Module, batch: ProxyBatch) -> float:
    """Return −Σ W ⊙ Hg (Wang et al., 2020)."""
    weights = list(layer_weights(network).values())
    slopes = _summed_gradients(_losses(network, batch), weights)

    def along_slopes(loss: Tensor) -> Tensor:
        pairs = zip(gradients(loss, weights, create_graph=True), slopes, strict=True)
        return torch.stack([(live * fixed).sum() for live, fixed in pairs]).sum()

    with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
        curvatures = _summed_gradients(map(along_slopes, _losses(network, batch)), weights)
    return -total(weight * curvature for weight, curvature in zip(weights, curvatures, strict=True))


def zico(network: nn.Module, batch: ProxyBatch) -> float:
    """Return Σ over layers of log Σ mean|G| / std G, across the two halves of `batch` (Li et al., 2023)."""
    weights, half = list(layer_weights(network).values()), len(batch.images) // 2
    halves = [
        _summed_gradients(_losses(network, batch, rows), weights) for rows in (slice(half), slice(half, None))
    ]

    def term(one: Tensor, other: Tensor) -> Tensor:
        # Of two values, the mean size and the deviation are half of these.
        size, gap = one.abs() + other.abs(), (one - other).abs()
        ratios = torch.where(gap == 0, 0, size / gap).sum(dtype=torch.float64)
        return torch.where(ratios == 0, 0, ratios.log())

    return total(map(term, *halves))
