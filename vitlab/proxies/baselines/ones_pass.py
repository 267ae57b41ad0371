"""Proxies from the gradient of the summed logits of one all-ones image, in a linearised network."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.checksums import tensors_sha256
from vitlab.models.family import networks_of
from vitlab.models.features import name_ends_with
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.weights import gradients, layer_weights, total
from vitlab.spaces.architecture import Architecture

# The released code slices its weights before it linearises, so only these change, and qkv has no gradient.
_LINEARISED_AS_RELEASED = ("cls_token", "pos_embed")
_WEIGHT_NORMS: dict[str, float] = {}


class _Pass(NamedTuple):
    layers: dict[str, tuple[Tensor, Tensor]]  # W and G
    is_released: bool
    arch: Architecture

    def giving(self, *features: str) -> list[tuple[Tensor, Tensor]]:
        """Return W and G of the layers that output `features`."""
        named = networks_of(self.arch).features
        patterns = [named[feature] for feature in features if feature in named]
        found = [pair for name, pair in self.layers.items() if any(name_ends_with(name, p) for p in patterns)]
        if not found:
            raise VitlabError(
                f"the family {self.arch.family} has no layer that gives {' or '.join(features)}; "
                "name those layers in its Networks.features, or choose another proxy"
            )
        return found

    def attention(self) -> list[tuple[Tensor, Tensor]]:
        return self.giving("mhsa_out") if self.is_released else self.giving("qkv", "mhsa_out")

    def mlp(self) -> list[tuple[Tensor, Tensor]]:
        return self.giving("m1", "m2")


def _ones_pass(network: nn.Module, batch: ProxyBatch) -> _Pass:
    is_released = batch.variant == "released"
    for name, parameter in network.named_parameters():
        if not is_released or name in _LINEARISED_AS_RELEASED:
            parameter.detach().abs_()
    weights = layer_weights(network)
    slopes = gradients(network(batch.images).sum(), weights.values())
    pairs = zip(weights.items(), slopes, strict=True)
    return _Pass({name: (weight.detach(), slope) for (name, weight), slope in pairs}, is_released, batch.arch)


def _nuclear_norm(matrix: Tensor) -> Tensor:
    """Return it from the smaller Gram matrix in float64: as exact as float32's SVD, and twice as fast."""
    matrix = matrix.flatten(1)  # a convolution's has four dimensions
    wide = (matrix if len(matrix) <= matrix.shape[1] else matrix.T).double()
    return torch.linalg.eigvalsh(wide @ wide.T).clamp_min(0).sqrt().sum()


def _known_norm(weight: Tensor) -> float:
    """Return the nuclear norm, cached, since the networks of one space share most of their matrices."""
    if (key := tensors_sha256([weight])) not in _WEIGHT_NORMS:
        _WEIGHT_NORMS[key] = float(_nuclear_norm(weight))
    return _WEIGHT_NORMS[key]


def _dss_parts(found: _Pass) -> dict[str, float]:
    return {
        "diversity": total(_known_norm(weight) * _nuclear_norm(slope) for weight, slope in found.attention()),
        "saliency": total((weight * slope).abs() for weight, slope in found.mlp()),
    }


def _autoprox_a_score(found: _Pass) -> float:
    attention = total(slope.abs() for _, slope in found.attention())
    return attention + total(slope.sigmoid().mean() for _, slope in found.mlp())


def dss(network: nn.Module, batch: ProxyBatch) -> dict[str, float]:
    """Return synaptic diversity of attention and synaptic saliency of the MLPs (Zhou et al., 2022)."""
    return _dss_parts(_ones_pass(network, batch))


def autoprox_a(network: nn.Module, batch: ProxyBatch) -> float:
    """Return Σ |G| over attention, plus the mean sigmoid of each MLP matrix's G (Wei et al., 2024)."""
    return _autoprox_a_score(_ones_pass(network, batch))


def dss_and_autoprox_a(network: nn.Module, batch: ProxyBatch) -> dict[str, float]:
    """Return the parts of both DSS and AutoProxA, from one pass."""
    found = _ones_pass(network, batch)
    return _dss_parts(found) | {"autoprox_a": _autoprox_a_score(found)}


def synflow(network: nn.Module, batch: ProxyBatch) -> float:
    """Return Σ |W ⊙ G| in float64 (Tanaka et al., 2020)."""
    found = _ones_pass(network.double(), replace(batch, images=batch.images.double(), variant=None))
    return total((weight * slope).abs() for weight, slope in found.layers.values())
