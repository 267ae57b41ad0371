"""Other people's models by name or folder: timm's, and Transformers' ViT and DINOv2."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
from timm.models import get_pretrained_cfg
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.converted_vit import CONVERTED
from vitlab.models.model_spec import ModelSpec, Preprocessing
from vitlab.models.repositories import Repository, unavailable
from vitlab.models.timm_networks import head_prefixes, require_timm_name, translated
from vitlab.models.transformers_import import converted_weights, transformers_spec
from vitlab.models.weight_files import FORMAT, load_exactly
from vitlab.storage.locations import user_path
from vitlab.storage.places import located


class Backbone(NamedTuple):
    spec: ModelSpec
    weights: Callable[[], Mapping[str, Tensor]]  # fetches the pretrained ones
    notes: tuple[str, ...] = ()


def from_backbone(
    name: str, *, seed: int, pretrained: bool = True, img_size: int | None = None
) -> Classifier:
    """`name` is a timm name, a hub name or a folder. Unless given, the size is the model's own."""
    backbone = describe(name)
    if not pretrained:
        return from_spec(backbone.spec.changed(img_size=img_size), seed=seed).noting(*backbone.notes)
    with located(backbone.spec.title):
        classifier = with_weights(backbone, backbone.weights(), img_size)
    return classifier.noting(f"Loaded the pretrained weights of {backbone.spec.title}.")


def with_weights(
    backbone: Backbone, tensors: Mapping[str, Tensor], img_size: int | None = None
) -> Classifier:
    """The backbone holding `tensors`, with the head that they have, if any."""
    if backbone.spec.timm_name == CONVERTED:
        tensors = converted_weights(tensors)
    # Any head will do to learn its keys, and most often this one is right.
    spec = replace(backbone.spec, trained=True).changed(
        classes=backbone.spec.num_classes or 1, img_size=img_size
    )
    classifier = from_spec(spec)
    weights, prefixes = translated(tensors, classifier.network, spec), head_prefixes(classifier.network)
    head = [tensor for key, tensor in weights.items() if key.startswith(prefixes) and tensor.dim() > 1]
    if (count := len(head[-1]) if head else 0) != spec.num_classes:
        classifier = from_spec(spec.changed(classes=count))
    load_exactly(classifier.network, weights, spec.title)
    classifier.network.eval()
    if any(key in tensors and tensors[key].shape != tensor.shape for key, tensor in weights.items()):
        classifier = classifier.noting(f"Resized the position embedding to {spec.preprocessing.img_size} px.")
    return classifier.noting(*backbone.notes)


def describe(name: str) -> Backbone:
    """What `name` stands for. A hub model's configuration is fetched, but not its weights."""
    source, _, rest = name.partition(":")
    place = rest if source in ("hf-hub", "hf_hub", "local-dir") else name
    if source != "local-dir" and timm.is_model(registered := name.removeprefix("timm/")):
        return _registered(registered)
    folder = user_path(place)
    if not source.startswith("hf") or place == name:
        if folder.is_dir():
            with located(place):
                return _stored(Repository(folder), place)
        if folder.is_file():
            raise VitlabError(f"{name}: is a file, not a model's name or folder; give it as checkpoint=FILE")
        if source == "local-dir" or place.startswith(("/", ".", "~")) or place.count("/") > 1:
            raise VitlabError(f"{name}: there is no such folder")
        if "/" not in place:
            require_timm_name(name)
    with located(place):
        return _stored(Repository(place), place)


def _registered(name: str) -> Backbone:
    try:
        settings = get_pretrained_cfg(name)
    except RuntimeError as error:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise VitlabError(unknown_name("pretrained weights", name, tagged)) from error
    with located(name):
        spec = _timm_spec(name, {}, settings.to_dict() if settings else {})
    return Backbone(spec, partial(_timm_weights, name))


def _stored(repository: Repository, name: str) -> Backbone:
    if not (config := repository.document("config.json")):
        raise VitlabError("has no config.json, so it is no model of timm or Transformers")
    if config.get("format") == FORMAT:
        raise VitlabError("was exported by vitlab; give it as checkpoint=FOLDER")
    if "architecture" in config:
        settings = config.get("pretrained_cfg", config) | config
        spec = _timm_spec(str(config["architecture"]), config.get("model_args") or {}, settings)
        if isinstance(repository.place, Path):
            return Backbone(replace(spec, origin=name), repository.tensors)
        return Backbone(replace(spec, origin=name), partial(_timm_weights, f"hf-hub:{repository.place}"))
    processor = repository.document("preprocessor_config.json")
    spec = transformers_spec(config, processor, name)
    guess = f"Warning: {name} has no preprocessor_config.json, so its family's usual preprocessing is used."
    return Backbone(spec, repository.tensors, () if processor else (guess,))


def _timm_spec(name: str, kwargs: Mapping[str, Any], settings: Mapping[str, Any]) -> ModelSpec:
    channels, height, width = settings.get("input_size") or (3, 224, 224)
    if channels != 3 or height != width:
        raise VitlabError(f"reads {channels}×{height}×{width} images, and vitlab takes only square RGB ones")
    keys = ("mean", "std", "crop_pct", "interpolation", "crop_mode")
    steps = Preprocessing(height, **{key: settings[key] for key in keys if settings.get(key)})
    count, names = settings.get("num_classes", 1000), settings.get("label_names")
    is_sized = settings.get("fixed_input_size") or "img_size" in kwargs
    return ModelSpec(
        timm_name=name,
        timm_kwargs={**kwargs, "img_size": height} if is_sized else kwargs,
        num_classes=count,
        classes=tuple(map(str, names)) if isinstance(names, list) and len(names) == count else None,
        preprocessing=steps,
    )


def _timm_weights(name: str) -> Mapping[str, Tensor]:
    """timm knows each model's source and its quirks, so it loads them into a network of its own."""
    try:
        return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # of the hub's client, of its HTTP library, or of the loader
        if "No pretrained weights" in str(error):
            raise VitlabError("has no pretrained weights; set backbone.pretrained=false") from error
        raise unavailable("its pretrained weights", error) from error
