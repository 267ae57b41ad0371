"""Writing vitlab's `model.ckpt`, and reading any checkpoint that users bring."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier, adapt, from_spec, subnet
from vitlab.models.family import Networks, networks_in, networks_of
from vitlab.models.lora import ADAPTER_CONFIG, ADAPTER_FILES, MERGE_IT
from vitlab.models.model_spec import Feedback, ModelSpec, Preprocessing, Size
from vitlab.models.network_search import Shapes, under, unused_in_words
from vitlab.models.preprocessing_choice import Caution, with_preprocessing
from vitlab.models.repositories import WEIGHT_FILES, Repository
from vitlab.models.training_records import ARGUMENTS_FILE, TrainingRecord
from vitlab.models.vit_names import is_from_torchvision
from vitlab.models.weight_files import FORMAT, Weights, header, load_exactly, read_weights, unwrapped
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.registry import families
from vitlab.storage.atomic import atomic_file
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

CHECKPOINT_NAME = "model.ckpt"
_TORCHVISION = Preprocessing(interpolation="bilinear")  # as its ViTs' default weights have it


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
    weights = (*ADAPTER_FILES, "model*.safetensors", "pytorch_model*.bin")
    patterns = (*weights, ADAPTER_CONFIG, "config.json", "preprocessor_config.json")
    found = [file for pattern in patterns for file in sorted(path.glob(pattern))]
    if not found or found[0].suffix == ".json":
        raise VitlabError(f"{path}: holds no model: none of {CHECKPOINT_NAME}, {', '.join(WEIGHT_FILES)}")
    return found


class _Loaded(NamedTuple):
    classifier: Classifier
    unknown_because: str | None = None  # why its mean and deviation are only placeholders
    is_activation_open: bool = False


class Unrecorded(NamedTuple):
    """What another program's state dict leaves open. The names are those of the `backbone` keys."""

    num_heads: int | None = None
    head: Sequence[str] | None = None  # the modules of the head, in the order in which they run
    head_activation: str | None = None


def load_checkpoint(
    path: str | Path,
    *,
    backbone: str | None = None,
    arch: Architecture | None = None,
    weights: str = "auto",
    qkv_order: str = "auto",
    img_size: Size | None = None,
    preprocessing: Mapping[str, Any] | None = None,
    require_normalisation: bool = False,
    unrecorded: Unrecorded = Unrecorded(),  # noqa: B008
    settle_activation: Callable[[Classifier], Classifier] | None = None,
) -> Classifier:
    """Return the model in a file or folder, in evaluation mode, at its own image size or at `img_size`.

    `backbone` names the network of a state dict that does not name it. `arch` selects a subnet of a
    supernet, or states what shapes cannot show. `weights` chooses among a file's state dicts. `preprocessing`
    overrides `mean`, `std` or `crop_pct`. A caller that will feed the model images, or store its
    preprocessing, sets `require_normalisation`: an unknown mean and deviation are then an error.
    `settle_activation` is called for a head whose activation is neither recorded nor stated.
    """
    file = checkpoint_files(path)[0]
    feedback: Feedback | None = None
    if is_adapter(file) or _has_foreign_config(file, Path(path).name):
        with located(file.parent):
            _refuse_unread(unrecorded, "its files describe its network")
        loaded = _from_folder(file, backbone, weights, img_size)
    else:
        stored = read_weights(file, weights, partial(_expected_shapes, backbone, arch))
        if stored.spec and (feedback := stored.spec.feedback):
            feedback_tensors, tensors = (under(part, stored.tensors) for part in ("feedback.", "backbone."))
            stored = stored._replace(tensors=tensors, spec=replace(stored.spec, feedback=None))
        with located(file):
            loaded = _from_state_dict(stored, file, backbone, arch, qkv_order, img_size, unrecorded)
        loaded = loaded._replace(classifier=loaded.classifier.noting(*stored.notes))
    with located(file):
        classifier = with_preprocessing(
            loaded.classifier,
            preprocessing,
            unknown_because=loaded.unknown_because,
            require_normalisation=require_normalisation,
        )
        classifier = classifier if arch is None else _subnet(classifier, arch)
        if loaded.is_activation_open:
            classifier = _with_activation(classifier, unrecorded.head_activation, settle_activation)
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


def _with_activation(
    classifier: Classifier, stated: str | None, settle: Callable[[Classifier], Classifier] | None
) -> Classifier:
    from vitlab.models.head_activation import ask_for_activation, with_activation

    if stated is not None:
        return with_activation(classifier, stated)
    if settle is None:
        raise ask_for_activation()
    return settle(classifier)


def _refuse_unread(unrecorded: Unrecorded, reason: str) -> None:
    for key, value in unrecorded._asdict().items():
        if value is not None:
            raise VitlabError(f"backbone.{key} would be ignored: {reason}")


def is_adapter(file: Path) -> bool:
    return file.name in ADAPTER_FILES and file.with_name(ADAPTER_CONFIG).is_file()


def _expected_shapes(name: str | None, arch: Architecture | None, record: TrainingRecord) -> Shapes:
    """Return the shapes of the network that the user or the file names. A bad name is refused later."""
    if arch is not None:
        network = networks_of(arch).structure(arch, 0)
    elif name is None and not record.model_names:
        return {}
    else:
        from vitlab.models.backbones import as_trained, shaped  # timm takes seconds to import
        from vitlab.models.timm_networks import recorded_name

        network = torch.nn.Module()
        with suppress(VitlabError):
            if name := name or recorded_name(record):
                network = shaped(as_trained(name, record).spec)
    return {key: tensor.shape for key, tensor in network.state_dict().items()}


def _has_foreign_config(file: Path, asked: str) -> bool:
    """Return whether `file` is the weights of a folder that Transformers or timm wrote."""
    if file.name == CHECKPOINT_NAME or (file.name == asked and asked not in WEIGHT_FILES):
        return False
    with located(file.parent):
        config = Repository(file.parent).document("config.json")
    return config.get("format") != FORMAT and ("model_type" in config or "architecture" in config)


def _from_folder(file: Path, name: str | None, weights: str, img_size: Size | None) -> _Loaded:
    """Load the folder of `file`, which Transformers, timm or peft wrote."""
    from vitlab.models.backbones import adapted, describe, with_weights  # timm takes seconds to import

    folder = file.parent
    if weights not in ("auto", "raw"):
        raise VitlabError(f"{folder}: holds one set of weights, so leave backbone.weights={weights} out")
    if is_adapter(file):
        with located(folder):
            backbone = adapted(Repository(folder), str(folder), name)
        note = f"Loaded the LoRA adapter {backbone.spec.title}, merged into its weights."
    else:
        backbone = describe(f"local-dir:{folder}")
        note = f"Loaded {folder} as its config.json describes it{f', not as {name}' if name else ''}."
    with located(folder):
        classifier = with_weights(backbone, backbone.weights(), img_size)
    return _Loaded(classifier.noting(note), backbone.unknown_because)


def _from_state_dict(
    stored: Weights,
    file: Path,
    name: str | None,
    arch: Architecture | None,
    qkv_order: str,
    img_size: Size | None,
    unrecorded: Unrecorded,
) -> _Loaded:
    tensors, spec, loaded = stored.tensors, stored.spec, f"Loaded {stored.entry} of {file}"
    if spec is not None:
        if name is not None and name.removeprefix("timm/") not in (spec.timm_name, spec.origin):
            raise VitlabError(f"holds {spec.title}, not {name}; leave backbone.name out")
        _refuse_unread(unrecorded, "the file describes its network")
        return _Loaded(_filled(spec, tensors).noting(f"Loaded {spec.title} from {file}."))
    if any(".lora_A." in key for key in (*tensors, *stored.beside)):
        raise VitlabError(
            f"holds LoRA's matrices, whose scale only an {ADAPTER_CONFIG} records; give the folder that "
            f"peft's save_pretrained writes, or {MERGE_IT}"
        )
    networks = _family_that_reads(stored, arch) if name is None else None
    if networks is not None:
        _refuse_unread(unrecorded, "it is for timm's networks, and this is of one of vitlab's families")
        found = networks.read(stored, arch, qkv_order=qkv_order)
        spec = ModelSpec.of_arch(found.arch, trained=True, is_supernet=found.is_supernet)
        classifier = _filled(spec, found.tensors).noting(f"{loaded} as {spec.title}{found.detail}.")
        unused = [Caution(unused_in_words(list(stored.beside)))] if stored.beside else []
        return _with_record(classifier.noting(*unused), stored)
    return _as_backbone(stored, loaded, name, img_size, unrecorded)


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


def _as_backbone(
    stored: Weights, loaded: str, name: str | None, img_size: Size | None, unrecorded: Unrecorded
) -> _Loaded:
    from vitlab.models.backbones import as_trained, describe  # timm takes seconds to import
    from vitlab.models.heads import UNSETTLED
    from vitlab.models.own_weights import is_head_alone, with_own_weights
    from vitlab.models.recognition import recognised
    from vitlab.models.timm_networks import recorded_name

    head, notes = unrecorded.head, _record_notes(stored)
    if is_head_alone(stored.tensors):
        if name is None:
            raise VitlabError("holds only a linear head; give the backbone that it reads as backbone.name")
        backbone, head = describe(name), ["linear_head"]
        layer = {f"linear_head.{key.rpartition('.')[2]}": tensor for key, tensor in stored.tensors.items()}
        stored = stored._replace(
            tensors=dict(backbone.weights()), prefix="", beside={**stored.beside, **layer}
        )
        notes.append("The file holds only the head, so the rest has the pretrained weights.")
    elif name := name or recorded_name(stored.record):
        backbone = as_trained(name, stored.record)
    else:
        backbone, evidence = recognised(stored, unrecorded.num_heads, img_size)
        notes.insert(0, evidence)
    if is_from_torchvision(stored.tensors):  # a timm name only stands for its shapes
        steps = asdict(_TORCHVISION) | stored.record.preprocessing() | {"img_size": None}
        backbone = backbone._replace(spec=backbone.spec.changed(**steps), unknown_because=None)
    if unrecorded.num_heads is not None:
        kwargs = backbone.spec.timm_kwargs | {"num_heads": unrecorded.num_heads}
        backbone = backbone._replace(spec=replace(backbone.spec, timm_kwargs=kwargs))
    classifier = with_own_weights(backbone, stored, img_size, head)
    if not (is_open := UNSETTLED in classifier.spec.head_layers):
        _refuse_unread(Unrecorded(head_activation=unrecorded.head_activation), "its head has no hidden layer")
    notes = [f"{loaded} into {name or backbone.spec.title}.", *notes, *classifier.notes]
    return _Loaded(replace(classifier, notes=tuple(notes)), backbone.unknown_because, is_open)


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
