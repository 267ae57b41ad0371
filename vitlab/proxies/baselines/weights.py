"""The weight tensors that the gradient proxies sum over."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


def layer_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return the weight of every convolution and linear layer, by the layer's name."""
    layers = network.named_modules()
    return {name: layer.weight for name, layer in layers if isinstance(layer, nn.Conv2d | nn.Linear)}


def gradients(
    objective: Tensor, weights: Iterable[Tensor], *, create_graph: bool = False
) -> Sequence[Tensor]:
    return torch.autograd.grad(objective, list(weights), create_graph=create_graph, materialize_grads=True)


def total(terms: Iterable[Tensor]) -> float:
    """Return the sum of all their entries, in float64."""
    return torch.stack([term.detach().sum(dtype=torch.float64) for term in terms]).sum().item()
