"""Other people's models by name or folder: timm's, and Transformers' ViT and DINOv2."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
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
from vitlab.models.preprocessing_choice import with_preprocessing
from vitlab.models.repositories import Repository, unavailable
from vitlab.models.timm_networks import (
    head_prefixes,
    recorded_name,
    require_timm_name,
    size_of_positions,
    translated,
)
from vitlab.models.training_records import TrainingRecord
from vitlab.models.transformers_import import converted_weights, states_normalisation, transformers_spec
from vitlab.models.weight_files import FORMAT, load_exactly
from vitlab.storage.locations import user_path
from vitlab.storage.places import located


class Backbone(NamedTuple):
    spec: ModelSpec
    weights: Callable[[], Mapping[str, Tensor]]  # fetches the pretrained ones
    unknown_because: str | None = None  # why the spec's mean and deviation are only placeholders
    positions_size: int | None = None  # of its position embedding, where that is resized to the spec's size


def from_backbone(
    name: str,
    *,
    seed: int,
    pretrained: bool = True,
    img_size: int | None = None,
    preprocessing: Mapping[str, Any] | None = None,
    require_normalisation: bool = False,
) -> Classifier:
    """Return the model of a timm name, a hub name or a folder. Other arguments are `load_checkpoint`'s."""
    backbone = describe(name)
    if not pretrained:
        return with_preprocessing(
            from_spec(backbone.spec.changed(img_size=img_size), seed=seed), preprocessing
        )
    with located(backbone.spec.title):
        classifier = with_preprocessing(
            with_weights(backbone, backbone.weights(), img_size),
            preprocessing,
            unknown_because=backbone.unknown_because,
            require_normalisation=require_normalisation,
        )
    return classifier.noting(f"Loaded the pretrained weights of {backbone.spec.title}.")


def as_trained(name: str, record: TrainingRecord) -> Backbone:
    """Return the backbone `name`, with the settings that `record` shows for the user's own weights."""
    backbone, steps = describe(name), record.preprocessing()
    if record.is_from_timm and (trained_as := recorded_name(record)):
        defaults = asdict(describe(trained_as).spec.preprocessing)
        steps = {key: value for key, value in defaults.items() if key != "img_size"} | steps
    spec = backbone.spec
    if spec.timm_name != CONVERTED:
        spec = replace(spec, timm_kwargs={**spec.timm_kwargs, **record.model_kwargs})
    reason = None if {"mean", "std"} <= steps.keys() else backbone.unknown_because or _differing_tags(name)
    return backbone._replace(spec=spec.changed(**steps), unknown_because=reason)


def _differing_tags(name: str) -> str | None:
    """Return, in words, how the published weights of an untagged timm name differ in their normalisation."""
    name = name.removeprefix("timm/")
    if "." in name or not timm.is_model(name):
        return None
    examples: dict[Any, str] = {}
    for tagged in timm.list_pretrained(f"{name}.*"):
        if settings := get_pretrained_cfg(tagged):
            examples.setdefault((settings.mean, settings.std), tagged)
    if len(examples) < 2:
        return None
    return f"they differ between {' and '.join(examples.values())}, and backbone.name has no such tag"


def with_own_weights(
    backbone: Backbone, tensors: Mapping[str, Tensor], record: TrainingRecord, img_size: int | None
) -> Classifier:
    """Return the backbone holding a user's `tensors`, by default at the size that they were trained at."""
    spec, size = backbone.spec, backbone.spec.preprocessing.img_size
    named = converted_weights(tensors) if spec.timm_name == CONVERTED else tensors
    network = from_spec(spec).network
    own = network.state_dict()
    shown = size_of_positions(named.get("pos_embed"), network, size)
    if img_size is None and shown not in (None, size, backbone.positions_size):
        if "img_size" not in record.preprocessing():
            img_size = shown
        elif not spec.timm_kwargs.get("dynamic_img_size"):
            raise VitlabError(
                f"{record.source} records {size} px, but the position embedding is for {shown} px; "
                "give the size to use as backbone.img_size"
            )
    # timm would interpolate these to fit, and so hide that the name is another model's.
    for key in sorted(own.keys() & named.keys()):
        is_fixed = key.startswith("patch_embed.") or (img_size is None and "relative_position_bias" in key)
        if is_fixed and named[key].numel() != own[key].numel():
            raise VitlabError(
                f"{key} has shape {list(named[key].shape)}, not {list(own[key].shape)} as in {spec.title}"
            )
    return with_weights(backbone, tensors, img_size)


def with_weights(
    backbone: Backbone, tensors: Mapping[str, Tensor], img_size: int | None = None
) -> Classifier:
    """Return the backbone holding `tensors`, with the head that they have, if any."""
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
    return classifier


def describe(name: str) -> Backbone:
    """Return the backbone that `name` stands for. No weights are fetched yet."""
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
    return Backbone(spec, partial(_timm_weights, name, published=bool(settings and settings.has_weights)))


def _stored(repository: Repository, name: str) -> Backbone:
    if not (config := repository.document("config.json")):
        raise VitlabError("has no config.json, so it is no model of timm or Transformers")
    if config.get("format") == FORMAT:
        raise VitlabError("was exported by vitlab; give it as checkpoint=FOLDER")
    if "architecture" in config:
        settings = config.get("pretrained_cfg", config) | config
        spec = _timm_spec(str(config["architecture"]), config.get("model_args") or {}, settings)
        reason = None if settings.get("mean") and settings.get("std") else "its config.json lacks them"
        is_local = isinstance(repository.place, Path)
        weights = repository.tensors if is_local else partial(_timm_weights, f"hf-hub:{repository.place}")
        return Backbone(replace(spec, origin=name), weights, reason)
    processor = repository.document("preprocessor_config.json")
    spec = transformers_spec(config, processor, name)
    reason = None if states_normalisation(processor) else "no preprocessor_config.json states them"
    return Backbone(spec, repository.tensors, reason, config.get("image_size"))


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
        timm_kwargs={**kwargs, "img_size": height} if is_sized else dict(kwargs),
        num_classes=count,
        classes=tuple(map(str, names)) if isinstance(names, list) and len(names) == count else None,
        preprocessing=steps,
    )


def _timm_weights(name: str, published: bool = True) -> Mapping[str, Tensor]:
    """Return the pretrained weights as timm loads them, since it knows each model's source and quirks."""
    if not published:
        raise VitlabError("has no pretrained weights; set backbone.pretrained=false")
    try:
        return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # of the hub's client, of its HTTP library, or of the loader
        raise unavailable("its pretrained weights", error) from error
