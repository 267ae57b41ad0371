"""Writing vitlab's `model.ckpt`, and reading any checkpoint that users bring."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models import pit_import
from vitlab.models.autoformer_import import autoformer_from_weights
from vitlab.models.classifier import Classifier, adapt, from_spec, subnet
from vitlab.models.model_spec import ModelSpec
from vitlab.models.repositories import WEIGHT_FILES, Repository
from vitlab.models.weight_files import FORMAT, Weights, header, load_exactly, read_weights, unwrapped
from vitlab.spaces.architecture import Architecture, VitBenchArch
from vitlab.storage.atomic import atomic_file
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

CHECKPOINT_NAME = "model.ckpt"


def plain_tensors(classifier: Classifier) -> dict[str, Tensor]:
    """The weights on the CPU, each in storage of its own."""
    weights = unwrapped(classifier.network.state_dict())
    return {key: tensor.to("cpu", copy=True).contiguous() for key, tensor in weights.items()}


def save_checkpoint(path: str | Path, classifier: Classifier) -> None:
    with atomic_file(Path(path)) as file:
        torch.save(header(classifier.spec) | {"state_dict": plain_tensors(classifier)}, file)


def checkpoint_files(path: str | Path) -> list[Path]:
    """The file `path`, or the files in that folder which make up a model."""
    path = user_path(path)
    if not path.is_dir():
        return [path]
    if (path / CHECKPOINT_NAME).is_file():
        return [path / CHECKPOINT_NAME]
    patterns = ("model*.safetensors", "pytorch_model*.bin", "config.json", "preprocessor_config.json")
    found = [file for pattern in patterns for file in sorted(path.glob(pattern))]
    if not found or found[0].suffix == ".json":
        raise VitlabError(f"{path}: holds no model: none of {CHECKPOINT_NAME}, {', '.join(WEIGHT_FILES)}")
    return found


def load_checkpoint(
    path: str | Path,
    *,
    backbone: str | None = None,
    arch: Architecture | None = None,
    qkv_order: str = "auto",
    img_size: int | None = None,
) -> Classifier:
    """The model in a file or folder, in evaluation mode, at its own image size or at `img_size`.

    `backbone` names the network of a state dict that does not describe itself. `arch` selects a subnet of
    an AutoFormer, or states a PiT's heads.
    """
    file, feedback, feedback_tensors = checkpoint_files(path)[0], None, {}
    if backbone is None and _has_foreign_config(file, Path(path).name):
        from vitlab.models.backbones import from_backbone  # timm takes seconds to import

        classifier = from_backbone(f"local-dir:{file.parent}", seed=0, img_size=img_size)
    else:
        weights = read_weights(file)
        if weights.spec and (feedback := weights.spec.feedback):
            feedback_tensors, tensors = (_under(part, weights.tensors) for part in ("feedback.", "backbone."))
            weights = weights._replace(tensors=tensors, spec=replace(weights.spec, feedback=None))
        if weights.spec is None and backbone is not None:
            classifier = _as_backbone(weights, file, backbone, img_size)
        else:
            with located(file):
                classifier = _recognised(weights, file, backbone, arch, qkv_order)
    with located(file):
        classifier = classifier if arch is None else subnet(classifier, arch)
    if img_size not in (None, classifier.spec.preprocessing.img_size):
        classifier = adapt(classifier, classes=None, img_size=img_size, seed=0)
    if feedback is None:
        return classifier
    from vitlab.models.two_pass import with_feedback

    note = f"It runs two passes, with feedback to layers {', '.join(map(str, feedback.layers))}."
    with located(file):
        return with_feedback(classifier, feedback, feedback_tensors).noting(note)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _has_foreign_config(file: Path, asked: str) -> bool:
    """Whether `file` is the weights of a folder that Transformers or timm wrote."""
    if file.name == CHECKPOINT_NAME or (file.name == asked and asked not in WEIGHT_FILES):
        return False
    with located(file.parent):
        config = Repository(file.parent).document("config.json")
    return config.get("format") != FORMAT and ("model_type" in config or "architecture" in config)


def _as_backbone(weights: Weights, file: Path, name: str, img_size: int | None) -> Classifier:
    from vitlab.models.backbones import describe, with_weights

    backbone = describe(name)
    with located(file):
        classifier = with_weights(backbone, weights.tensors, img_size)
    return classifier.noting(f"Loaded {weights.entry} of {file} into {name}, whose preprocessing is used.")


def _recognised(
    weights: Weights, file: Path, backbone: str | None, arch: Architecture | None, qkv_order: str
) -> Classifier:
    tensors, entry, spec, _ = weights
    assumed = "It does not state its preprocessing, so ImageNet's is used."
    if spec is not None:
        if backbone is not None and backbone.removeprefix("timm/") not in (spec.timm_name, spec.origin):
            raise VitlabError(f"holds {spec.title}, not {backbone}; leave backbone.name out")
        note = f"Loaded {spec.title} from {file}."
    elif isinstance(arch, VitBenchArch):
        spec = ModelSpec.of_arch(arch, trained=True)
        note = f"Loaded {entry} of {file} as {spec.title}. {assumed}"
    elif any(key.startswith("patch_embed_super.") or ".rel_pos_embed_k." in key for key in tensors):
        network, order = autoformer_from_weights(weights, qkv_order)
        is_supernet = order == "interleaved" and len(set(network.arch.blocks)) == 1
        spec = ModelSpec.of_arch(network.arch, trained=True, is_supernet=is_supernet)
        note = f"Loaded {entry} of {file} as {spec.title}, with qkv rows in {order} order. {assumed}"
        return Classifier(network, spec, (note,))
    elif pit_import.FIRST_KEY in tensors and any(key.startswith("transformers.") for key in tensors):
        tensors = pit_import.with_timm_names(tensors)
        spec = ModelSpec.of_arch(pit_import.pit_arch(tensors, arch), trained=True)
        guessed = "" if arch else ", whose heads are those usual at its widths (arch states others)"
        note = f"Loaded {entry} of {file} as {spec.title}{guessed}. {assumed}"
    else:
        raise VitlabError(
            f"{entry} is neither AutoFormer nor PiT (its first key is {next(iter(tensors))}); "
            "name its network with backbone.name, such as backbone.name=resnet18"
        )
    classifier = from_spec(spec)
    load_exactly(classifier.network, tensors, spec.title)
    classifier.network.eval()
    return classifier.noting(note)
