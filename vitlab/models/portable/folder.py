"""A model's folder for another library. It is kept only if that library then agrees with the model."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from vitlab.errors import VitlabError, first_line
from vitlab.models.classifier import Classifier
from vitlab.models.export_check import Agreement, compare
from vitlab.models.model_spec import ModelSpec
from vitlab.models.portable.forms import Tensors
from vitlab.models.probabilities import class_logits
from vitlab.models.runtimes import quietly
from vitlab.storage.atomic import write_bytes, write_json, write_text

OTHER_FORMATS = "export.format=onnx and export.format=torch.export take any network"


@dataclass(frozen=True)
class Folder:
    library: str
    weights: Tensors
    documents: Mapping[str, Any]  # the content of each JSON file
    load: Callable[[Path], Callable[[Tensor], Tensor]]  # as the library's users do
    notes: tuple[str, ...] = ()


def with_final_head(weights: Tensors, head: Iterable[str], spec: ModelSpec) -> Tensors:
    """Return `weights` with a head whose plain softmax gives the model's probabilities.

    The libraries know no temperature, and would give a lone logit's label to every picture.
    """
    final = {}
    for key, tensor in weights.items():
        if key.startswith(tuple(head)) and tensor.shape[:1] == (spec.num_classes,):
            final[key] = class_logits(tensor.movedim(0, -1)).movedim(-1, 0) / spec.temperature
    return weights | final


def agreement_of(exported: Callable[[Tensor], Tensor], classifier: Classifier, seed: int) -> Agreement:
    """Compare a network that has the head of `with_final_head`."""
    spec = classifier.spec
    if not spec.num_classes:
        return compare(exported, classifier, seed)
    return compare(exported, classifier, seed, lambda logits: class_logits(logits) / spec.temperature)


def write_folder(path: Path, folder: Folder, card: str, classifier: Classifier, seed: int) -> Agreement:
    unchecked = path.with_name(f".{path.name}.unchecked")
    try:
        tensors = {key: t.clone(memory_format=torch.contiguous_format) for key, t in folder.weights.items()}
        write_bytes(unchecked / "model.safetensors", save(tensors, {"format": "pt"}))
        for name, content in folder.documents.items():
            write_json(unchecked / name, content)
        write_text(unchecked / "README.md", card)
        try:
            with quietly():
                agreement = agreement_of(folder.load(unchecked), classifier, seed)
        except Exception as error:  # the libraries' errors share no narrower base
            raise VitlabError(
                f"{path}: was not written, as {folder.library} cannot run it ({first_line(error)}); "
                f"{OTHER_FORMATS}"
            ) from error
        agreement.require(str(path), OTHER_FORMATS)
        shutil.rmtree(path, ignore_errors=True)  # of this run, if it was stopped before its result
        unchecked.rename(path)
    finally:
        shutil.rmtree(unchecked, ignore_errors=True)
    return agreement
