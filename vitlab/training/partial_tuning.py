"""Training a part of a network: low-rank updates of its matrices, or its normalisation layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.seeding import seeded
from vitlab.training.recipe import Recipe, require_peft

_ADAPTER = "default"  # peft's name for a layer's only adapter


class _Caller(nn.Module):
    """Lets `functional_call` run any function that uses the network, and not only its `forward`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return function(*arguments)


class LowRank(nn.Module):
    """peft's LoRA layers, around copies of a network's `matrices`.

    They stand beside the network and not in it. So they also serve networks that slice their weights or read
    them directly, and the network can at any time be validated, averaged or saved as the plain one.
    """

    def __init__(self, matrices: dict[str, Tensor], rank: int, seed: int) -> None:
        super().__init__()
        require_peft()
        from peft import LoraConfig, inject_adapter_in_model  # it takes seconds to import

        self.shapes = {name: matrix.shape for name, matrix in matrices.items()}
        self.layers = nn.ModuleList()
        for matrix in matrices.values():
            layer = nn.Linear(matrix[0].numel(), len(matrix), bias=False, device="meta")
            layer.weight = nn.Parameter(matrix.detach().flatten(1).clone())
            self.layers.append(layer)
        with seeded(seed):
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=r"layers\.\d+"), self)

    def merged(self) -> dict[str, Tensor]:
        """Return each matrix with its update, by its name in the network."""
        layers: Any = self.layers
        return {
            name: (layer.weight + layer.get_delta_weight(_ADAPTER)).view(shape)
            for (name, shape), layer in zip(self.shapes.items(), layers, strict=True)
        }

    def through(self, network: nn.Module, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Call `function`, with the gradient of the network's matrices going to the updates."""
        weights = {f"network.{name}": matrix for name, matrix in self.merged().items()}
        return torch.func.functional_call(_Caller(network), weights, (function, *arguments))

    @torch.no_grad()
    def write_to(self, network: nn.Module) -> None:
        for name, matrix in self.merged().items():
            network.get_parameter(name).copy_(matrix)


def restrict(network: nn.Module, recipe: Recipe, whole: tuple[str, ...], seed: int) -> LowRank | None:
    """Freeze what `recipe.tune` does not train, and return the low-rank updates if it has any.

    Parameters whose names start with one of `whole`, such as the head's, go on learning.
    """
    if recipe.tune == "all":
        return None
    rest = {
        name: p for name, p in network.named_parameters() if p.requires_grad and not name.startswith(whole)
    }
    weights = {name: p for name, p in rest.items() if name.endswith("weight")}
    # Of all the layers with a `weight`, only those that normalise have a vector.
    norms = {name.rpartition(".")[0] for name, weight in weights.items() if weight.ndim == 1}
    matrices: dict[str, Tensor] = {name: weight for name, weight in weights.items() if weight.ndim > 1}
    if not (norms if recipe.tune == "norm" else matrices):
        raise VitlabError(f"recipe.tune={recipe.tune}: the network has no such layer; valid choice here: all")
    for name, parameter in rest.items():
        parameter.requires_grad_(recipe.tune == "norm" and name.rpartition(".")[0] in norms)
    return LowRank(matrices, recipe.lora_rank, seed) if recipe.tune == "lora" else None


def learning_groups(
    groups: list[dict[str, Any]], low_rank: LowRank | None, weight_decay: float
) -> list[dict[str, Any]]:
    """Return an optimiser's `groups` without frozen parameters, and with the updates at the whole rate."""
    updates = [p for p in low_rank.parameters() if p.requires_grad] if low_rank else []
    apart = set(updates)
    own = [
        group | {"params": [p for p in group["params"] if p.requires_grad and p not in apart]}
        for group in groups
    ]
    return [group for group in (*own, {"params": updates, "weight_decay": weight_decay}) if group["params"]]
