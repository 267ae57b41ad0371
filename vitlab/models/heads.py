"""Finding a classifier's head among the tensors that its backbone does not use, and building it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise, permutations
from typing import Literal, NamedTuple

import torch
from timm.layers import create_act_layer
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.model_spec import Activation, HeadLayer

UNSETTLED: Activation = "relu"  # stands in a head's layers until its activation is known
_ACT = "act"  # in `backbone.head`, the place of an activation
# Shapes cannot tell these from a classifier.
_OTHER_JOBS = re.compile(r"decoder|proj|predictor|pooler|lm_head|ibot|dino_head|recon|loss|criterion")
_IMAGE_CHANNELS = 16  # a convolution that reads more than these reads features
_ENDS_IN_TANH = re.compile(r"pre_logits|pooler\.dense")


class Layer(NamedTuple):
    name: str
    kind: Literal["linear", "batch_norm", "layer_norm"]
    tensors: Mapping[str, Tensor]

    @property
    def widths(self) -> tuple[int, int]:
        """Of its input and its output."""
        shape = self.tensors["running_mean" if self.kind == "batch_norm" else "weight"].shape
        return shape[-1], shape[0]

    @property
    def place(self) -> tuple[str, int | None]:
        """Its parent, and its index if that is a Sequential."""
        parent, _, last = self.name.rpartition(".")
        return parent, int(last) if last.isdecimal() else None


class Head(NamedTuple):
    sources: tuple[str, ...]  # the file's modules, in the order in which they run
    width: int  # of its input
    layers: tuple[HeadLayer, ...]  # before the last linear one
    tensors: dict[str, Tensor]  # of `build_head`'s module


def build_head(width: int, layers: Sequence[HeadLayer], classes: int) -> nn.Sequential:
    head = nn.Sequential()
    for layer in (*layers, classes):
        if isinstance(layer, int):
            head.append(nn.Linear(width, layer))
            width = layer
        else:
            head.append(nn.LayerNorm(width) if layer == "layer_norm" else activation_layer(layer))
    return head


def activation_layer(name: str) -> nn.Module:
    return nn.Identity() if name == "none" else create_act_layer(name)


def find_head(
    spare: Mapping[str, Tensor], widths: Sequence[int], chosen: Sequence[str] | None, prefix: str = ""
) -> Head | None:
    """Return the layers that lead from features of one of `widths` to logits, if there are any.

    `chosen` names their modules. `prefix` is that of the backbone, whose own tensors are not in `spare`.
    """
    layers, marks = _layers(spare), []
    if chosen is not None:
        chain = _named(layers, [name for name in chosen if name != _ACT], widths)
        marks = [len(_within(layers, chosen[:at])) - 1 for at, name in enumerate(chosen) if name == _ACT]
    else:
        # DINO's projection ends in a layer with normalised weights.
        projections = tuple(key.partition("last_layer.")[0] for key in spare if ".last_layer.weight_" in key)
        usable = [
            layer
            for layer in layers
            if not _OTHER_JOBS.search(layer.name.removeprefix(prefix))
            and not layer.name.startswith(projections)
        ]
        chains = _chains(usable, widths)
        if len(chains) == 1:  # Transformers' pooler is saved whether or not the head reads it
            chains += [[layer, *chains[0]] for layer in layers if layer.name.endswith("pooler.dense")]
        if len(chains) > 1:
            # safetensors sorts names, so a hidden layer that keeps the width may stand after its reader.
            joined = [a + b for a, b in permutations(chains, 2) if a[-1].widths[1] == b[0].widths[0]]
            chains = joined + chains
            keys = (f"backbone.head=[{','.join(layer.name for layer in chain)}]" for chain in chains)
            raise VitlabError(f"has several heads that fit equally well; valid choices: {', '.join(keys)}")
        chain = chains[0] if chains else []
        if any(_may_swap(*pair) for pair in pairwise(chain[:-1])):
            raise _ask_for_order(sorted(chain[:-1], key=layers.index) + chain[-1:])
    if not chain:
        return None
    sequentials = {layer.place[0] for layer in chain if layer.place[1] is not None}
    for key in spare:
        parent, index = Layer(module := key.rpartition(".")[0], "linear", {}).place
        if parent in sequentials and index is not None and all(module != layer.name for layer in chain):
            raise VitlabError(f"has {key} in its head, and reads only linear layers and norms there")
    return _folded(chain, _activations(chain, marks))


def refuse_layers_on_the_path(spare: Mapping[str, Tensor], head: Head, channels: int) -> None:
    """Refuse an unused layer that fits before the stem or within the head: the logits may need it."""
    classes = len(list(head.tensors.values())[-1])
    widths = {1, head.width, *(layer for layer in head.layers if isinstance(layer, int))} - {classes}
    for key, tensor in spare.items():
        if not key.endswith(".weight") or _OTHER_JOBS.search(key):
            continue
        is_before = tensor.dim() == 4 and len(tensor) == channels and tensor.shape[1] <= _IMAGE_CHANNELS
        if is_before or (tensor.dim() == 1 and len(tensor) in widths):
            raise VitlabError(
                f"has {key}, which may run {'before the backbone' if is_before else 'in the head'}, and "
                f"vitlab cannot build that layer; if the logits do not pass through it, give "
                f"backbone.head=[{','.join(head.sources)}]"
            )


def _layers(spare: Mapping[str, Tensor]) -> list[Layer]:
    """Return the linear layers and norms in the file's order, but a Sequential's in that of their numbers."""
    modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in spare.items():
        module, _, name = key.rpartition(".")
        modules[module][name] = tensor
    layers = []
    for module, own in modules.items():
        dimensions = own["weight"].dim() if "weight" in own and own.keys() <= {"weight", "bias"} else 0
        if {"running_mean", "running_var"} <= own.keys():
            layers.append(Layer(module, "batch_norm", own))
        elif dimensions == 2 or (dimensions == 1 and "bias" in own):
            layers.append(Layer(module, "linear" if dimensions == 2 else "layer_norm", own))
    groups = [layer.name if layer.place[1] is None else layer.place[0] for layer in layers]
    order = sorted(range(len(layers)), key=lambda at: (groups.index(groups[at]), layers[at].place[1] or 0))
    return [layers[at] for at in order]


def _within(layers: Sequence[Layer], modules: Sequence[str]) -> list[Layer]:
    return [layer for name in modules for layer in layers if f"{layer.name}.".startswith(f"{name}.")]


def _named(layers: Sequence[Layer], names: Sequence[str], widths: Sequence[int]) -> list[Layer]:
    chain = _within(layers, names)
    is_joined = all(first.widths[1] == second.widths[0] for first, second in pairwise(chain))
    are_found = all(_within(layers, [name]) for name in names)
    if names and not (
        are_found and is_joined and chain[0].widths[0] in widths and chain[-1].kind == "linear"
    ):
        known = ", ".join("{} ({} to {})".format(layer.name, *layer.widths) for layer in layers) or "none"
        raise VitlabError(
            f"backbone.head=[{','.join(names)}] does not lead from {widths[0]} features to logits; "
            f"the layers beside the backbone: {known}"
        )
    return chain


def _chains(layers: Sequence[Layer], widths: Sequence[int]) -> list[list[Layer]]:
    """Return the runs of layers in which each reads what the one before gives, and the last is linear."""
    left, chains = {layer.name: layer for layer in layers}, []
    # safetensors sorts names, so a norm or timm's pre_logits may stand after the layer that reads it.
    starts = sorted(layers, key=lambda layer: not _is_leading(layer))
    for start in starts:
        if start.name in left and start.widths[0] in widths:
            chain = [left.pop(start.name)]
            while following := [layer for layer in left.values() if layer.widths[0] == chain[-1].widths[1]]:
                chain.append(left.pop(following[0].name))
            chains.append(chain)
    return [chain for chain in chains if chain[-1].kind == "linear"]


def _is_leading(layer: Layer) -> bool:
    return bool(_ENDS_IN_TANH.search(layer.name)) or (layer.kind != "linear" and layer.place[1] is None)


def _may_swap(first: Layer, second: Layer) -> bool:
    """Return whether a norm could as well follow the next layer, which keeps the width."""
    are_unnumbered = first.place[1] is None and second.place[1] is None
    return are_unnumbered and first.kind != "linear" and first.widths == second.widths


def _ask_for_order(chain: Sequence[Layer]) -> VitlabError:
    linear = [layer.name for layer in chain if layer.kind == "linear"]
    example = ",".join(f"{_ACT},{layer.name}" if layer.name in linear[1:] else layer.name for layer in chain)
    return VitlabError(
        "no state dict records the order of the norms, layers and activations in its head; list them as "
        f"they run, with {_ACT} for an activation, in the form backbone.head=[{example}]"
    )


def _activations(chain: Sequence[Layer], marks: Sequence[int]) -> dict[int, Activation]:
    """Return the activation after each place in the chain, as `marks` or a Sequential's numbers show."""
    found: dict[int, Activation] = {}
    for first, last in pairwise(at for at, layer in enumerate(chain) if layer.kind == "linear"):
        gaps, unnumbered = [], []
        for at in range(first, last):
            (parent, index), (next_parent, next_index) = chain[at].place, chain[at + 1].place
            if index is None or next_index is None or parent != next_parent:
                unnumbered.append(at)
            elif next_index > index + 1:
                gaps.append(at)
        if stated := [at for at in marks if first <= at < last]:
            found[stated[0]] = UNSETTLED
        elif _ENDS_IN_TANH.search(chain[first].name):
            found[first] = "tanh"
        elif not gaps and len(unnumbered) > 1:  # before a norm, or after it
            raise _ask_for_order(chain)
        elif places := gaps or unnumbered:
            found[places[0]] = UNSETTLED
    return found


def _affine(layer: Layer) -> tuple[Tensor, Tensor]:
    own = {name: tensor.double() for name, tensor in layer.tensors.items()}
    bias = own.get("bias", torch.zeros(layer.widths[1], dtype=torch.float64))
    if layer.kind != "batch_norm":
        return own["weight"], bias
    epsilon = 1e-5 if "weight" in own else 1e-6  # PyTorch's, and that of MAE's linear probe
    scale = own.get("weight", 1) / (own["running_var"] + epsilon).sqrt()
    return scale.diag(), bias - scale * own["running_mean"]


def _folded(chain: Sequence[Layer], activations: Mapping[int, Activation]) -> Head:
    """Return the head with each run of linear layers and batch norms as the one linear layer that it is."""
    layers: list[HeadLayer] = []
    tensors: dict[int, tuple[Tensor, Tensor]] = {}
    for at, layer in enumerate(chain):
        weight, bias = _affine(layer)
        if layer.kind != "layer_norm" and layers and isinstance(layers[-1], int):
            layers.pop()
            earlier_weight, earlier_bias = tensors[len(layers)]
            weight, bias = weight @ earlier_weight, weight @ earlier_bias + bias
        tensors[len(layers)] = weight, bias
        layers.append("layer_norm" if layer.kind == "layer_norm" else len(bias))
        if at in activations:
            layers.append(activations[at])
    named = {
        f"{index}.{name}" if len(layers) > 1 else name: tensor.float()
        for index, pair in tensors.items()
        for name, tensor in zip(("weight", "bias"), pair, strict=True)
    }
    return Head(tuple(layer.name for layer in chain), chain[0].widths[0], tuple(layers[:-1]), named)
