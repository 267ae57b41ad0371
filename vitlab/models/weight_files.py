"""State dicts from checkpoint files, as people save them. Nothing is unpickled unsafely."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from vitlab.errors import VitlabError

ENTRIES = ("model", "state_dict", "state_dict_ema", "model_state", "model_state_dict")
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+")


class Weights(NamedTuple):
    tensors: dict[str, Tensor]
    entry: str  # where in the file they were, in words


def load_safely(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # a length, then a JSON header
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        if is_safetensors:
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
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


def read_weights(path: Path) -> Weights:
    content = load_safely(path)
    candidates = {"the whole file": content}
    if isinstance(content, Mapping):
        candidates |= {f"entry '{name}'": content.get(name) for name in ENTRIES}
    for entry, tensors in candidates.items():
        if _is_state_dict(tensors):
            return Weights({_WRAPPERS.sub("", str(key)): tensor for key, tensor in tensors.items()}, entry)
    raise VitlabError(f"{path}: holds no state dict, neither bare nor under {', '.join(ENTRIES)}")
