"""Proxies from the gradient of the summed logits of one all-ones image, in a linearised network."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitlab.models.checksums import tensors_sha256
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.weights import MLP, PROJECTION, QKV, gradients, layer_weights, total

# The released code slices its weights before it linearises, so only these change, and qkv has no gradient.
_LINEARISED_AS_RELEASED = ("cls_token", "pos_embed")
_WEIGHT_NORMS: dict[str, float] = {}


class _Pass(NamedTuple):
    layers: dict[str, tuple[Tensor, Tensor]]  # W and G
    is_released: bool

    def ending(self, *suffixes: str) -> Iterator[tuple[Tensor, Tensor]]:
        return (pair for name, pair in self.layers.items() if name.endswith(suffixes))

    def attention(self) -> Iterator[tuple[Tensor, Tensor]]:
        return self.ending(PROJECTION) if self.is_released else self.ending(QKV, PROJECTION)


def _ones_pass(network: nn.Module, images: Tensor, variant: str | None) -> _Pass:
    is_released = variant == "released"
    for name, parameter in network.named_parameters():
        if not is_released or name in _LINEARISED_AS_RELEASED:
            parameter.detach().abs_()
    weights = layer_weights(network)
    slopes = gradients(network(images).sum(), weights.values())
    pairs = zip(weights.items(), slopes, strict=True)
    return _Pass({name: (weight.detach(), slope) for (name, weight), slope in pairs}, is_released)


def _nuclear_norm(matrix: Tensor) -> Tensor:
    """From the smaller Gram matrix: in float64 that is as exact as float32's SVD, and twice as fast."""
    wide = (matrix if len(matrix) <= matrix.shape[1] else matrix.T).double()
    return torch.linalg.eigvalsh(wide @ wide.T).clamp_min(0).sqrt().sum()


def _known_norm(weight: Tensor) -> float:
    """The networks of one space share most of their weight matrices."""
    if (key := tensors_sha256([weight])) not in _WEIGHT_NORMS:
        _WEIGHT_NORMS[key] = float(_nuclear_norm(weight))
    return _WEIGHT_NORMS[key]


def _dss_parts(found: _Pass) -> dict[str, float]:
    return {
        "diversity": total(_known_norm(weight) * _nuclear_norm(slope) for weight, slope in found.attention()),
        "saliency": total((weight * slope).abs() for weight, slope in found.ending(*MLP)),
    }


def _autoprox_a_score(found: _Pass) -> float:
    attention = total(slope.abs() for _, slope in found.attention())
    return attention + total(slope.sigmoid().mean() for _, slope in found.ending(*MLP))


def dss(network: nn.Module, batch: ProxyBatch) -> dict[str, float]:
    """Synaptic diversity of attention and synaptic saliency of the MLPs (Zhou et al., 2022)."""
    return _dss_parts(_ones_pass(network, batch.images, batch.variant))


def autoprox_a(network: nn.Module, batch: ProxyBatch) -> float:
    """Σ |G| over attention, plus the mean sigmoid of each MLP matrix's G (Wei et al., 2024)."""
    return _autoprox_a_score(_ones_pass(network, batch.images, batch.variant))


def dss_and_autoprox_a(network: nn.Module, batch: ProxyBatch) -> dict[str, float]:
    """The parts of both, from one pass."""
    found = _ones_pass(network, batch.images, batch.variant)
    return _dss_parts(found) | {"autoprox_a": _autoprox_a_score(found)}


def synflow(network: nn.Module, batch: ProxyBatch) -> float:
    """Σ |W ⊙ G| in float64 (Tanaka et al., 2020)."""
    found = _ones_pass(network.double(), batch.images.double(), None)
    return total((weight * slope).abs() for weight, slope in found.layers.values())
