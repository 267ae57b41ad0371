"""State dicts from checkpoint files, as people save them. Nothing is unpickled unsafely."""

import argparse
import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from pickle import UnpicklingError
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.models.network_search import (
    LIGHTNING_RAW,
    Found,
    Shapes,
    choose,
    find_network,
    state_dicts,
    under,
)
from vitlab.models.training_records import TrainingRecord, read_training_record
from vitlab.spaces.architecture import hidden_width
from vitlab.storage.places import located

FORMAT, VERSION = "vitlab-model", 2
RESUME_KEY = "vitlab_resume_format"  # marks a training state, and holds its version
METADATA_KEY = "vitlab"  # of the header within a safetensors file
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+")

# Training scripts save their arguments, paths and best accuracy. NumPy 2 and Python 3.13 renamed modules.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    *((PurePosixPath, f"{home}.PosixPath") for home in ("pathlib", "pathlib._local")),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("float16", "float32", "float64", "int32", "int64", "bool", "str")),
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]


class Weights(NamedTuple):
    tensors: dict[str, Tensor]
    entry: str  # where in the file they were, in words
    spec: ModelSpec | None = None  # only vitlab's own files describe their model
    record: TrainingRecord = TrainingRecord()
    saved: Mapping[str, Tensor] = {}  # the state dict as PyTorch loaded it
    notes: tuple[str, ...] = ()
    prefix: str = ""  # that the tensors' names had
    beside: Mapping[str, Tensor] = {}  # the file's tensors that belong to none of its networks

    def records_module(self, name: str) -> bool:
        """Return whether the saved network had the module `name`, even one without tensors."""
        first, tensor = next(iter(self.tensors.items()))
        saved_as = next((key for key, value in self.saved.items() if value is tensor), first)
        root = probe = nn.Module()
        for part in (saved_as.removesuffix(first) + name).split("."):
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
        if isinstance(error, UnpicklingError) and is_zipfile(path):
            raise VitlabError(
                f"{path}: holds an object that PyTorch's safe loader refuses; save the state dict alone"
            ) from error
        raise VitlabError(f"{path}: is cut short, damaged, or no PyTorch or safetensors file") from error


def _unsafe_classes(path: Path) -> list[str]:
    """Return the names of the classes in the file that the safe loader refuses, without building any."""
    with suppress(Exception), torch.serialization.safe_globals(_HARMLESS):  # a damaged file shows none
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    return []


def unwrapped(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors without the prefixes that DDP and torch.compile add."""
    return {_WRAPPERS.sub("", str(key)): tensor for key, tensor in tensors.items()}


def network_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the network's tensors from the state dict of one of vitlab's Lightning modules."""
    return under("network.", tensors)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Return all of a file that holds one state dict, or a shard of one."""
    _, saved = next(state_dicts(load_safely(path)), ("", None))
    if saved is None:
        raise VitlabError(f"{path}: holds no state dict")
    return unwrapped({key: value for key, value in saved.items() if isinstance(value, Tensor)})


def read_weights(
    path: Path, choice: str = "auto", expected: Callable[[TrainingRecord], Shapes] = lambda _: {}
) -> Weights:
    """Return one network of the file. `choice` is auto (EMA if any), ema, raw or a part of its name.

    `expected` gives the shapes of the network that the user or the file's record names, if either does.
    """
    content = load_safely(path)
    if isinstance(content, Mapping) and RESUME_KEY in content:
        raise VitlabError(f"{path}: holds a run's training state; its model is the model.ckpt beside it")
    with located(path):
        if (spec := stated_spec(content)) is not None:
            return _own_weights(content, choice, spec)
    record = read_training_record(content, path)
    with located(path):
        found = find_network(content, choice, expected(record))
    saved = dict(state_dicts(content))[found.entry]
    return Weights(
        found.tensors, found.in_words, None, record, saved, found.notes, found.prefix, found.beside
    )


def _own_weights(content: Mapping[str, Any], choice: str, spec: ModelSpec) -> Weights:
    is_from_callback = "pytorch-lightning_version" in content  # saved during training
    networks = [
        Found(entry, "", unwrapped(network_weights(content[entry]) if is_from_callback else content[entry]))
        for entry in ("state_dict", LIGHTNING_RAW)
        if isinstance(content.get(entry), Mapping)
    ]
    if not networks:
        raise VitlabError("holds no state dict")
    found = choose(networks, choice, {})
    return Weights(found.tensors, found.in_words, spec, notes=found.notes)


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
