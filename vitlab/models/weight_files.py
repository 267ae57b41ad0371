"""State dicts from checkpoint files, as people save them. Nothing is unpickled unsafely."""

import argparse
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.model_spec import ModelSpec
from vitlab.models.training_records import TrainingRecord, read_training_record
from vitlab.spaces.architecture import hidden_width
from vitlab.storage.places import located

FORMAT, VERSION = "vitlab-model", 2
RESUME_KEY = "vitlab_resume_format"  # marks a training state, and holds its version
METADATA_KEY = "vitlab"  # of the header within a safetensors file
RAW_ENTRIES = ("model", "state_dict", "model_state", "model_state_dict")
_EMA_NAME = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)  # state_dict_ema, model_ema, ema, ...
_LIGHTNING_RAW = "current_model_state"  # where Lightning averages, its `state_dict` is the average
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+")

# Training scripts save their arguments and their best accuracy. NumPy 2 renamed the scalars' module.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("float16", "float32", "float64", "int32", "int64", "bool")),
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]


class Weights(NamedTuple):
    tensors: dict[str, Tensor]
    entry: str  # where in the file they were, in words
    spec: ModelSpec | None = None  # only vitlab's own files describe their model
    record: TrainingRecord = TrainingRecord()
    saved: Mapping[str, Tensor] = {}  # the state dict as PyTorch loaded it
    notes: tuple[str, ...] = ()

    def records_module(self, name: str) -> bool:
        """Return whether the saved network had the module `name`, even one without tensors."""
        prefix = _WRAPPERS.match(next(iter(self.saved), ""))
        root = probe = nn.Module()
        for part in (prefix[0] + name if prefix else name).split("."):
            probe.add_module(part, child := nn.Module())
            probe = child
        found: list[Mapping[str, Any]] = []
        probe.register_load_state_dict_pre_hook(lambda _, __, ___, metadata, *rest: found.append(metadata))
        root.load_state_dict(self.saved, strict=False)
        return any(found)


def header(spec: ModelSpec) -> dict[str, Any]:
    """Return what vitlab's own files hold beside the tensors."""
    return {"format": FORMAT, "version": VERSION, "spec": spec.to_primitives()}


def stated_spec(content: Any) -> ModelSpec | None:
    if not isinstance(content, Mapping) or content.get("format") != FORMAT:
        return None
    if content.get("version") not in range(1, VERSION + 1):
        raise VitlabError(
            f"has format version {content.get('version')}, and this vitlab reads up to {VERSION}; "
            "upgrade vitlab"
        )
    return ModelSpec.from_primitives(content.get("spec", {}))


def _load_safetensors(path: Path) -> dict[str, Any]:
    """Return the tensors. Those of vitlab's own export come with its header, as in a checkpoint."""
    with safe_open(path, "pt") as file:
        tensors, stated = {key: file.get_tensor(key) for key in file.offset_keys()}, file.metadata() or {}
    return json.loads(stated[METADATA_KEY]) | {"state_dict": tensors} if METADATA_KEY in stated else tensors


def load_safely(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # a length, then a JSON header
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        if is_safetensors:
            return _load_safetensors(path)
        with torch.serialization.safe_globals(_HARMLESS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in any layer of either loader
        if refused := _unsafe_classes(path):
            raise VitlabError(
                f"{path}: holds a {refused[0]}, and loading that could run code; save the state dict alone"
            ) from error
        raise VitlabError(f"{path}: is cut short, damaged, or no PyTorch or safetensors file") from error


def _unsafe_classes(path: Path) -> list[str]:
    """Return the names of the classes in the file that the safe loader refuses, without building any."""
    with suppress(Exception), torch.serialization.safe_globals(_HARMLESS):  # a damaged file shows none
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    return []


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(v, Tensor) for v in value.values())


def unwrapped(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors without the prefixes that DDP and torch.compile add."""
    return {_WRAPPERS.sub("", str(key)): tensor for key, tensor in tensors.items()}


def network_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the network's tensors from the state dict of one of vitlab's Lightning modules."""
    prefix = "network."
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def read_weights(path: Path, choice: str = "auto") -> Weights:
    """Return one state dict of the file. `choice` is auto (EMA if any), ema, raw or an entry's name."""
    content = load_safely(path)
    if isinstance(content, Mapping) and RESUME_KEY in content:
        raise VitlabError(f"{path}: holds a run's training state; its model is the model.ckpt beside it")
    with located(path):
        spec = stated_spec(content)
        entry, saved, notes = _chosen_state_dict(content, choice)
    if spec is not None:
        if "pytorch-lightning_version" in content:  # a callback saved it during training
            return Weights(unwrapped(network_weights(saved)), entry, spec, notes=notes)
        return Weights(unwrapped(saved), entry, spec)
    tensors = unwrapped(saved)
    tensors.pop("n_averaged", None)  # the step counter of PyTorch's AveragedModel
    if "pytorch-lightning_version" in content or "hyper_parameters" in content:
        tensors = _without_attribute(tensors)
    return Weights(tensors, entry, None, read_training_record(content, path), saved, notes)


def _without_attribute(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors without the name of the one attribute under which a Lightning module holds them."""
    if len({key.partition(".")[0] for key in tensors}) > 1:
        return tensors
    return unwrapped({key.partition(".")[2]: tensor for key, tensor in tensors.items()})


def _chosen_state_dict(content: Any, choice: str) -> tuple[str, Mapping[str, Tensor], tuple[str, ...]]:
    """Return where the chosen state dict is, the state dict, and notes on the choice."""
    if _is_state_dict(content):
        if choice not in ("auto", "raw"):
            raise VitlabError(f"holds one set of weights, so leave backbone.weights={choice} out")
        return "the whole file", content, ()
    items = content.items() if isinstance(content, Mapping) else ()
    found = {str(name): value for name, value in items if _is_state_dict(value)}
    raw = [name for name in RAW_ENTRIES if name in found][:1]
    averaged = [name for name in found if _EMA_NAME.search(name)]
    if _LIGHTNING_RAW in found:
        raw, averaged = [_LIGHTNING_RAW], raw
    options = {"auto": averaged or raw, "ema": averaged, "raw": raw} | {name: [name] for name in found}
    if not (names := options.get(choice)):
        if not found:
            raise VitlabError(f"holds no state dict, neither bare nor under {', '.join(RAW_ENTRIES)}")
        if choice == "auto":
            raise VitlabError(f"holds no state dict under a usual name; {_entry_choices(found)}")
        raise VitlabError(unknown_name("backbone.weights", choice, filter(options.get, options)))
    if len(names) > 1:
        raise VitlabError(f"holds several sets of EMA weights; {_entry_choices([*names, *raw])}")
    notes = []
    if names[0] in averaged:
        other = f"; backbone.weights=raw takes those in '{raw[0]}'" if raw else ""
        notes.append(f"The weights are the averaged (EMA) ones{other}.")
    elif averaged:
        notes.append(f"The weights are not the averaged (EMA) ones in '{averaged[0]}'.")
    elif choice == "auto":
        for name, value in items:
            if _EMA_NAME.search(str(name)) and isinstance(value, Mapping | list) and value:
                raise VitlabError(
                    f"its EMA entry '{name}' is no state dict; backbone.weights=raw takes the other weights"
                )
    return f"entry '{names[0]}'", found[names[0]], tuple(notes)


def _entry_choices(names: Iterable[str]) -> str:
    return f"valid choices: {', '.join(f'backbone.weights={name}' for name in names)}"


def load_exactly(network: nn.Module, tensors: Mapping[str, Tensor], name: str) -> None:
    """Load all of `tensors` into all of `network`, which errors call `name`."""
    expected = network.state_dict()
    # Older PyTorch did not save BatchNorm's counter, which has no effect on outputs.
    counters = {key: tensor for key, tensor in expected.items() if key.endswith(".num_batches_tracked")}
    tensors = counters | dict(tensors)
    if missing := [key for key in expected if key not in tensors]:
        raise VitlabError(f"is no whole checkpoint of {name}: it lacks {_first(missing)}")
    if unknown := sorted(tensors.keys() - expected.keys()):
        raise VitlabError(f"has {_first(unknown)}, which is no part of {name}")
    for key, tensor in expected.items():
        if tensors[key].shape != tensor.shape:
            raise VitlabError(f"{key} has shape {list(tensors[key].shape)}, not {list(tensor.shape)}")
    network.load_state_dict(tensors)


def simplest_ratio(width: int, hidden: int) -> float:
    """Return the MLP ratio with the fewest decimals that gives `hidden` channels."""
    candidates = (math.ceil(hidden * 10**digits / width) / 10**digits for digits in range(8))
    return next(ratio for ratio in candidates if hidden_width(width, ratio) == hidden)


def _first(keys: list[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1:,} more"
