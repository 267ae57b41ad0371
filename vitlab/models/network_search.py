"""Where the networks in a checkpoint are, whatever holds them, and which one to read."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name

Shapes = Mapping[str, Sequence[int]]
LIGHTNING_RAW = "current_model_state"  # where Lightning averages, its `state_dict` is the average

# The first layer of a ViT, as timm and most authors, torchvision and Transformers name it.
_STEM = re.compile(r"(.*?)(?<![^.])(patch_embed\w*|conv_proj|((vit|[db]eit|dinov2\w*)\.)?embeddings\.patch_)")
_EMA = re.compile(r"(?<![a-z])(ema|swa|averaged?)(?![a-z])", re.IGNORECASE)
_TEACHER = re.compile(r"(?<![a-z])(teacher|momentum|target)(?![a-z])", re.IGNORECASE)
_INNER_WRAPPERS = re.compile(r"(?<![^.])(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
_LISTED_SINGLY = 12
_EQUAL_FIT = 0.8  # of the best fit: heads and position embeddings may differ


class Found(NamedTuple):
    entry: str  # the keys that lead to its state dict, joined by dots; empty for a bare one
    prefix: str  # of its tensors' names there
    tensors: dict[str, Tensor]  # without that prefix
    beside: Mapping[str, Tensor] = {}  # the file's tensors that belong to none of its networks
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.entry}.{self.prefix}".strip(".")

    @property
    def in_words(self) -> str:
        entry = f"entry '{self.entry}'" if self.entry else "the whole file"
        return f"the network under '{self.prefix}' in {entry}" if self.prefix else entry


def state_dicts(content: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    """Yield each mapping that is mostly tensors, and the keys that lead to it. An optimiser's are none."""
    if not isinstance(content, Mapping) or "param_groups" in content or len(path) > 8:
        return
    tensors = [value for value in content.values() if isinstance(value, Tensor)]
    if 2 * len(tensors) > len(content) and any(t.dim() and t.is_floating_point() for t in tensors):
        yield ".".join(path), content
    for key, value in content.items():
        yield from state_dicts(value, (*path, str(key)))


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def find_network(content: Any, choice: str, expected: Shapes) -> Found:
    """Return one network of a checkpoint. `expected` has the shapes of the one that is named, if any is."""
    entries = {
        entry: {
            _INNER_WRAPPERS.sub("", str(key)): value
            for key, value in saved.items()
            if isinstance(value, Tensor) and key != "n_averaged"  # the step counter of an AveragedModel
        }
        for entry, saved in state_dicts(content)
    }
    if not entries:
        raise VitlabError("holds no state dict, neither bare nor under any key")
    found = [
        Found(entry, prefix, under(prefix, tensors))
        for entry, tensors in entries.items()
        for prefix in _prefixes(tensors, expected)
    ] or _largest(entries, is_wrapped=bool(expected) or _is_lightning(content))
    everything = {f"{entry}.{key}".lstrip("."): t for entry, own in entries.items() for key, t in own.items()}
    networks = [_apart(one, found, everything) for one in found]
    chosen = choose(networks, choice, expected)
    if choice == "auto" and not any(_EMA.search(one.name) for one in networks):
        for name, value in content.items():
            if _EMA.search(str(name)) and isinstance(value, Mapping | list) and _holds_tensors(value):
                raise VitlabError(
                    f"its EMA entry '{name}' is no state dict; backbone.weights=raw takes the other weights"
                )
    return chosen


def _is_lightning(content: Mapping[Any, Any]) -> bool:
    return "pytorch-lightning_version" in content or "hyper_parameters" in content


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_tensors, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Tensor)


def _ancestors(key: str) -> list[str]:
    """Return the prefixes of a dotted name that end in a dot, from the empty one on."""
    return list(accumulate((f"{part}." for part in key.split(".")[:-1]), initial=""))


def _prefixes(tensors: Mapping[str, Tensor], expected: Shapes) -> list[str]:
    """Return the prefixes under which there is most of the expected network, or any ViT's first layer."""
    votes = Counter(start for key in tensors for start in _ancestors(key) if key[len(start) :] in expected)
    named = [prefix for prefix, count in votes.items() if 2 * count > len(expected)]
    stems = [
        match[1]
        for key, tensor in tensors.items()
        if (match := _STEM.match(key)) and tensor.dim() == 4 and tensor.shape[1] <= 4
        if not any(key.startswith(prefix) and key[len(prefix) :] in expected for prefix in named)
    ]
    return list(dict.fromkeys([*named, *stems]))


def _largest(entries: Mapping[str, dict[str, Tensor]], *, is_wrapped: bool) -> list[Found]:
    """Return the large state dicts of a file in which no name is familiar, without their wrappers."""
    sizes = {entry: sum(t.numel() for t in tensors.values()) for entry, tensors in entries.items()}
    found = []
    for entry, tensors in entries.items():
        if 2 * sizes[entry] >= max(sizes.values()):
            modules = [_ancestors(key)[:-1] or [""] for key, tensor in tensors.items() if tensor.dim() > 1]
            shared = [level[0] for level in zip(*modules, strict=False) if len(set(level)) == 1] or [""]
            prefix = [start for start in shared if is_wrapped or not start.replace("module.", "")][-1]
            found.append(Found(entry, prefix, under(prefix, tensors)))
    return found


def _apart(network: Found, found: Sequence[Found], everything: Mapping[str, Tensor]) -> Found:
    """Return the network and what lies beside it, both without the branches of the other networks."""
    own, kept = f"{network.name}.".lstrip("."), dict(everything)
    for other in (f"{one.name}.".lstrip(".") for one in found if one is not network):
        if branch := next((start for start in _ancestors(other) if not own.startswith(start)), None):
            kept = {key: tensor for key, tensor in kept.items() if not key.startswith(branch)}
        else:  # the other one holds this one
            branch = next((start for start in _ancestors(own) if not other.startswith(start)), own)
            kept = {key: tensor for key, tensor in kept.items() if key.startswith(branch)}
    beside = {key.removeprefix(f"{network.entry}."): t for key, t in kept.items() if not key.startswith(own)}
    return network._replace(tensors=under(own, kept), beside=beside)


def choose(networks: Sequence[Found], choice: str, expected: Shapes) -> Found:
    """Return the network that `choice` stands for: auto, ema, raw or any part of its name."""
    fits = [
        sum(1 + (t.shape == expected[k]) for k, t in one.tensors.items() if k in expected) for one in networks
    ]
    best = [one for one, fit in zip(networks, fits, strict=True) if fit >= _EQUAL_FIT * max(fits)]
    averaged = [one for one in best if _is_average(one, best)]
    raw = [one for one in best if not any(one is other for other in averaged)]
    options = {"auto": averaged or raw, "ema": averaged, "raw": raw}
    keys = {one.name: _key(one, networks) for one in networks}
    if choice in options:
        named = options[choice]
    else:
        named = [one for one in networks if f".{choice}." in f".{one.name}."]
        named = [one for one in named if one.name == choice] or named
    if not named:
        if len(networks) == 1 and not networks[0].entry:
            raise VitlabError(f"holds one set of weights, so leave backbone.weights={choice} out")
        choices = dict.fromkeys([*filter(options.get, options), *keys.values()])
        raise VitlabError(unknown_name("backbone.weights", choice, choices))
    chosen = named[0]
    if not all(_are_equal(chosen.tensors, one.tensors) for one in named[1:]):
        valid = ", ".join(f"backbone.weights={key}" for key in keys.values())
        names = " and ".join(f"'{one.name}'" for one in named)
        raise VitlabError(f"holds several networks that fit equally well, {names}; valid choices: {valid}")
    others = [
        f"backbone.weights={keys[one.name]} takes those in {one.in_words}"
        for one in networks
        if one is not chosen
    ]
    if any(chosen is one for one in averaged):
        kind = "the teacher's" if _TEACHER.search(chosen.name) else "the averaged (EMA) ones"
        return chosen._replace(notes=("; ".join([f"The weights are {kind}", *others]) + ".",))
    lead = "The weights are not the averaged (EMA) ones" if averaged else "The file has other weights too"
    return chosen._replace(notes=("; ".join([lead, *others]) + ".",) if others else ())


def _is_average(network: Found, networks: Sequence[Found]) -> bool:
    """A teacher is its student's average only if they have the same shapes. Else it may be any model."""
    if any(one.entry == LIGHTNING_RAW for one in networks):
        return network.entry != LIGHTNING_RAW
    students = [_shapes(one.tensors) for one in networks if not _TEACHER.search(one.name)]
    is_teacher = bool(_TEACHER.search(network.name)) and _shapes(network.tensors) in students
    return is_teacher or bool(_EMA.search(network.name))


def _key(network: Found, networks: Sequence[Found]) -> str:
    """Return the shortest value of `backbone.weights` that chooses the network."""
    others = [f".{one.name}." for one in networks if one is not network]
    names = [network.entry, *(f"{network.entry}.{start}".strip(".") for start in _ancestors(network.prefix))]
    unique = (name for name in names if name and not any(f".{name}." in other for other in others))
    return next(unique, network.name or "raw")


def _shapes(tensors: Mapping[str, Tensor]) -> Shapes:
    return {key: tensor.shape for key, tensor in tensors.items()}


def _are_equal(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def unused_in_words(names: Sequence[str]) -> str:
    """Return a note that lists the tensors. A module with many is given once, with their number."""
    modules = {name: re.sub(r"(?<=\.)\d+\..*", "*", name) for name in names}  # numbered children as one
    sizes = Counter(modules.values())
    parts = dict.fromkeys(
        name if sizes[module] <= _LISTED_SINGLY else f"{module} ({sizes[module]:,} tensors)"
        for name, module in modules.items()
    )
    return f"These tensors belong to no part of the network, and are unused: {', '.join(parts)}."
