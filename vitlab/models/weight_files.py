"""State dicts from checkpoint files, as people save them. Nothing is unpickled unsafely."""

import argparse
import json
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.model_spec import ModelSpec
from vitlab.storage.places import located

FORMAT, VERSION = "vitlab-model", 1
RESUME_KEY = "vitlab_resume_format"  # marks a training state, and holds its version
METADATA_KEY = "vitlab"  # of the header within a safetensors file
ENTRIES = ("model", "state_dict", "state_dict_ema", "model_state", "model_state_dict")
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
    modules: frozenset[str] = frozenset()  # of the network that saved them, where PyTorch recorded it


def header(spec: ModelSpec) -> dict[str, Any]:
    """What vitlab's own files hold beside the tensors."""
    return {"format": FORMAT, "version": VERSION, "spec": spec.to_primitives()}


def _stated_spec(content: Any) -> ModelSpec | None:
    if not isinstance(content, Mapping) or content.get("format") != FORMAT:
        return None
    if content.get("version") != VERSION:
        raise VitlabError(
            f"has format version {content.get('version')}, and this vitlab reads {VERSION}; upgrade vitlab"
        )
    return ModelSpec.from_primitives(content.get("spec", {}))


def _load_safetensors(path: Path) -> dict[str, Any]:
    """The tensors; if vitlab wrote them, laid out as in its own checkpoints."""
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
        refused = (
            re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        )
        if refused:
            raise VitlabError(
                f"{path}: holds a {refused[1]}, and loading that could run code; save the state dict alone"
            ) from error
        raise VitlabError(f"{path}: is cut short, damaged, or no PyTorch or safetensors file") from error


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(v, Tensor) for v in value.values())


def unwrapped(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Without the prefixes that DDP and torch.compile add."""
    return {_WRAPPERS.sub("", str(key)): tensor for key, tensor in tensors.items()}


def read_weights(path: Path) -> Weights:
    content = load_safely(path)
    if isinstance(content, Mapping) and RESUME_KEY in content:
        raise VitlabError(f"{path}: holds a run's training state; its model is the model.ckpt beside it")
    with located(path):
        spec = _stated_spec(content)
    candidates = {"the whole file": content}
    if isinstance(content, Mapping):
        candidates |= {f"entry '{name}'": content.get(name) for name in ENTRIES}
    for entry, tensors in candidates.items():
        if _is_state_dict(tensors):
            modules = frozenset(unwrapped(getattr(tensors, "_metadata", None) or {}))
            return Weights(unwrapped(tensors), entry, spec, modules)
    raise VitlabError(f"{path}: holds no state dict, neither bare nor under {', '.join(ENTRIES)}")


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


def _first(keys: list[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1:,} more"
