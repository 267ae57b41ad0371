"""Writing vitlab's `model.ckpt`, and reading any checkpoint that users bring."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, adapt, from_spec, subnet
from vitlab.models.family import Networks, networks_in, networks_of
from vitlab.models.model_spec import Feedback, ModelSpec
from vitlab.models.preprocessing_choice import Caution, with_preprocessing
from vitlab.models.repositories import WEIGHT_FILES, Repository
from vitlab.models.training_records import ARGUMENTS_FILE
from vitlab.models.weight_files import FORMAT, Weights, header, load_exactly, read_weights, unwrapped
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.registry import families
from vitlab.storage.atomic import atomic_file
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

CHECKPOINT_NAME = "model.ckpt"


def plain_tensors(classifier: Classifier) -> dict[str, Tensor]:
    """Return the weights on the CPU, each in storage of its own."""
    weights = unwrapped(classifier.network.state_dict())
    return {key: tensor.to("cpu", copy=True).contiguous() for key, tensor in weights.items()}


def save_checkpoint(path: str | Path, classifier: Classifier) -> None:
    with atomic_file(Path(path)) as file:
        torch.save(header(classifier.spec) | {"state_dict": plain_tensors(classifier)}, file)


def checkpoint_files(path: str | Path) -> list[Path]:
    """Return the files that make up the model in a file or folder, the weights first."""
    path = user_path(path)
    if not path.is_dir():
        arguments = path.with_name(ARGUMENTS_FILE)
        return [path, arguments] if arguments.is_file() else [path]
    if (path / CHECKPOINT_NAME).is_file():
        return [path / CHECKPOINT_NAME]
    patterns = ("model*.safetensors", "pytorch_model*.bin", "config.json", "preprocessor_config.json")
    found = [file for pattern in patterns for file in sorted(path.glob(pattern))]
    if not found or found[0].suffix == ".json":
        raise VitlabError(f"{path}: holds no model: none of {CHECKPOINT_NAME}, {', '.join(WEIGHT_FILES)}")
    return found


class _Loaded(NamedTuple):
    classifier: Classifier
    unknown_because: str | None = None  # why its mean and deviation are only placeholders


def load_checkpoint(
    path: str | Path,
    *,
    backbone: str | None = None,
    arch: Architecture | None = None,
    weights: str = "auto",
    qkv_order: str = "auto",
    img_size: int | None = None,
    preprocessing: Mapping[str, Any] | None = None,
    require_normalisation: bool = False,
) -> Classifier:
    """Return the model in a file or folder, in evaluation mode, at its own image size or at `img_size`.

    `backbone` names the network of a state dict that does not name it. `arch` selects a subnet of a
    supernet, or states what shapes cannot show. `weights` chooses among a file's state dicts. `preprocessing`
    overrides `mean`, `std` or `crop_pct`. A caller that will feed the model images, or store its
    preprocessing, sets `require_normalisation`: an unknown mean and deviation are then an error.
    """
    file = checkpoint_files(path)[0]
    feedback: Feedback | None = None
    if _has_foreign_config(file, Path(path).name):
        loaded = _from_folder(file.parent, backbone, weights, img_size)
    else:
        stored = read_weights(file, weights)
        if stored.spec and (feedback := stored.spec.feedback):
            feedback_tensors, tensors = (_under(part, stored.tensors) for part in ("feedback.", "backbone."))
            stored = stored._replace(tensors=tensors, spec=replace(stored.spec, feedback=None))
        with located(file):
            loaded = _from_state_dict(stored, file, backbone, arch, qkv_order, img_size)
        loaded = loaded._replace(classifier=loaded.classifier.noting(*stored.notes))
    with located(file):
        classifier = with_preprocessing(
            loaded.classifier,
            preprocessing,
            unknown_because=loaded.unknown_because,
            require_normalisation=require_normalisation,
        )
        classifier = classifier if arch is None else _subnet(classifier, arch)
    if img_size not in (None, classifier.spec.preprocessing.img_size):
        classifier = adapt(classifier, classes=None, img_size=img_size, seed=0)
    if feedback is None:
        return classifier
    from vitlab.models.two_pass import with_feedback  # timm takes seconds to import

    note = f"It runs two passes, with feedback to layers {', '.join(map(str, feedback.layers))}."
    with located(file):
        return with_feedback(classifier, feedback, feedback_tensors).noting(note)


def _subnet(whole: Classifier, arch: Architecture) -> Classifier:
    """Return the slice `arch`. The notes on slicing a network that is no supernet are cautions."""
    sliced = subnet(whole, arch)
    if whole.spec.is_supernet:
        return sliced
    return replace(sliced, notes=(*whole.notes, *map(Caution, sliced.notes[len(whole.notes) :])))


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _has_foreign_config(file: Path, asked: str) -> bool:
    """Return whether `file` is the weights of a folder that Transformers or timm wrote."""
    if file.name == CHECKPOINT_NAME or (file.name == asked and asked not in WEIGHT_FILES):
        return False
    with located(file.parent):
        config = Repository(file.parent).document("config.json")
    return config.get("format") != FORMAT and ("model_type" in config or "architecture" in config)


def _from_folder(folder: Path, name: str | None, weights: str, img_size: int | None) -> _Loaded:
    """Load a folder of Transformers or timm."""
    from vitlab.models.backbones import describe, with_weights  # timm takes seconds to import

    if weights not in ("auto", "raw"):
        raise VitlabError(f"{folder}: holds one set of weights, so leave backbone.weights={weights} out")
    backbone = describe(f"local-dir:{folder}")
    with located(folder):
        classifier = with_weights(backbone, backbone.weights(), img_size)
    unread = f", not as {name}" if name else ""
    note = f"Loaded {folder} as its config.json describes it{unread}."
    return _Loaded(classifier.noting(note), backbone.unknown_because)


def _from_state_dict(
    stored: Weights,
    file: Path,
    name: str | None,
    arch: Architecture | None,
    qkv_order: str,
    img_size: int | None,
) -> _Loaded:
    tensors, spec, loaded = stored.tensors, stored.spec, f"Loaded {stored.entry} of {file}"
    if spec is not None:
        if name is not None and name.removeprefix("timm/") not in (spec.timm_name, spec.origin):
            raise VitlabError(f"holds {spec.title}, not {name}; leave backbone.name out")
        return _Loaded(_filled(spec, tensors).noting(f"Loaded {spec.title} from {file}."))
    networks = _family_that_reads(stored, arch) if name is None else None
    if networks is not None:
        found = networks.read(stored, arch, qkv_order=qkv_order)
        spec = ModelSpec.of_arch(found.arch, trained=True, is_supernet=found.is_supernet)
        classifier = _filled(spec, found.tensors).noting(f"{loaded} as {spec.title}{found.detail}.")
        return _with_record(classifier, stored)
    from vitlab.models.timm_networks import recorded_name  # timm takes seconds to import

    if (name := name or recorded_name(stored.record)) is None:
        raise VitlabError(
            f"{stored.entry} is of no known family (its first key is {next(iter(tensors))}), "
            "and the file names no timm model; give its architecture as arch, or name its network with "
            "backbone.name, such as backbone.name=resnet18"
        )
    return _as_backbone(stored, loaded, name, img_size)


def _family_that_reads(stored: Weights, arch: Architecture | None) -> Networks | None:
    """Return the family of the stated `arch`, or else the first that recognises the file."""
    if arch is not None:
        return networks_of(arch)
    return next((own for own in map(networks_in, families().values()) if own.recognises(stored)), None)


def _filled(spec: ModelSpec, tensors: Mapping[str, Tensor]) -> Classifier:
    classifier = from_spec(spec)
    load_exactly(classifier.network, tensors, spec.title)
    classifier.network.eval()
    return classifier


def _as_backbone(stored: Weights, loaded: str, name: str, img_size: int | None) -> _Loaded:
    from vitlab.models.backbones import as_trained, with_own_weights

    backbone = as_trained(name, stored.record)
    classifier = with_own_weights(backbone, stored.tensors, stored.record, img_size)
    classifier = classifier.noting(f"{loaded} into {name}.", *_record_notes(stored))
    return _Loaded(classifier, backbone.unknown_because)


def _with_record(classifier: Classifier, stored: Weights) -> _Loaded:
    """Give a family's network the recorded preprocessing. Its size has already come from its shapes."""
    steps, spec = stored.record.preprocessing() | {"img_size": None}, classifier.spec
    classifier = replace(classifier, spec=spec.changed(**steps)).noting(*_record_notes(stored))
    # The code of all published ImageNet models of these families has ImageNet's normalisation.
    is_imagenet_model = spec.num_classes == IMAGENET.num_classes
    is_known = is_imagenet_model or {"mean", "std"} <= steps.keys()
    return _Loaded(classifier, None if is_known else "the file does not record them")


def _record_notes(stored: Weights) -> list[str]:
    steps = ", ".join(stored.record.preprocessing())
    return [f"The training settings in {stored.record.source} give its {steps}."] if steps else []
