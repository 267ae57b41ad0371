"""Other people's models by name or folder: timm's, Transformers' and peft's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import Tensor

from vitlab.errors import VitlabError, unknown_name
from vitlab.models.classifier import Classifier, from_spec
from vitlab.models.converted_vit import CONVERTED, CONVERTED_NETWORKS
from vitlab.models.lora import ADAPTER_CONFIG, ADAPTER_FILES, check_adapter, merged
from vitlab.models.model_spec import HeadLayer, ModelSpec, Preprocessing, Size, size_in_words
from vitlab.models.network_search import unused_in_words
from vitlab.models.preprocessing_choice import Caution, with_preprocessing
from vitlab.models.repositories import Repository, unavailable
from vitlab.models.timm_networks import (
    head_prefixes,
    is_part_of,
    recorded_name,
    require_timm_name,
    translated,
)
from vitlab.models.training_records import TrainingRecord
from vitlab.models.transformers_import import (
    head_notes,
    positions_size,
    states_normalisation,
    transformers_spec,
)
from vitlab.models.vit_names import in_timm_names
from vitlab.models.weight_files import FORMAT, load_exactly
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

_CONFIGS = ("config.json", "preprocessor_config.json")


class Backbone(NamedTuple):
    spec: ModelSpec
    weights: Callable[[], Mapping[str, Tensor]]  # fetches the pretrained ones
    unknown_because: str | None = None  # why the spec's mean and deviation are only placeholders
    positions_size: Size | None = None  # of its position embedding, where the spec's size may be another
    head_left_out: tuple[str, ...] = ()  # why its own head is of no use, as notes


def from_backbone(
    name: str,
    *,
    seed: int,
    pretrained: bool = True,
    img_size: Size | None = None,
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
    if "." not in name and not spec.origin and record.arguments.get("pretrained") is not True:
        spec = replace(spec, licence=None)  # nothing shows which published weights these began as, if any
    if spec.timm_name not in CONVERTED_NETWORKS:
        spec = replace(spec, timm_kwargs={**spec.timm_kwargs, **record.model_kwargs})
    reason = None if {"mean", "std"} <= steps.keys() else backbone.unknown_because or differing_tags([name])
    return backbone._replace(spec=spec.changed(**steps), unknown_because=reason)


def differing_tags(names: Iterable[str]) -> str | None:
    """Return, in words, how the published weights of untagged timm names differ in their normalisation."""
    examples: dict[Any, str] = {}
    for name in (name.removeprefix("timm/") for name in names):
        for tagged in timm.list_pretrained(f"{name}.*") if "." not in name and timm.is_model(name) else ():
            if settings := get_pretrained_cfg(tagged):
                examples.setdefault((settings.mean, settings.std), tagged)
    if len(examples) < 2:
        return None
    return f"they differ between {' and '.join(examples.values())}, and backbone.name has no such tag"


def shaped(spec: ModelSpec) -> Any:
    """Return the network for its names and shapes alone, which is quicker without weights."""
    with suppress(VitlabError), torch.device("meta"):
        return from_spec(spec).network
    return from_spec(spec).network


def with_weights(
    backbone: Backbone, tensors: Mapping[str, Tensor], img_size: Size | None = None
) -> Classifier:
    """Return the backbone holding `tensors`, with the head that they have, if any."""
    spec = backbone.spec.changed(img_size=img_size)
    old_size = backbone.positions_size or backbone.spec.preprocessing.img_size
    # Any head will do to learn its keys.
    network = shaped(spec.changed(classes=1))
    weights, unused, notes = split_weights(in_timm_names(tensors), network, spec, old_size)
    if backbone.head_left_out:
        weights = {key: t for key, t in weights.items() if not key.startswith(head_prefixes(network))}
    unused.pop("mask_token", None)  # a part of the network that the config describes, for pretraining only
    return filled(spec, weights, list(unused)).noting(*notes, *backbone.head_left_out)


def split_weights(
    tensors: Mapping[str, Tensor], network: Any, spec: ModelSpec, old_size: Size | None
) -> tuple[dict[str, Tensor], dict[str, Tensor], list[str]]:
    """Return the tensors that act within the network, as it names them, then the others, and notes."""
    weights = translated(tensors, network, old_size)
    unused = {key: weights.pop(key) for key in list(weights) if not is_part_of(network, key)}
    # timm's filters drop some tensors. One that has made new ones may have used those that are gone.
    before, after = ({t.data_ptr() for t in own.values()} for own in (tensors, weights | unused))
    if all(key in tensors or tensor.data_ptr() in before for key, tensor in weights.items()):
        unused |= {key: t for key, t in tensors.items() if key not in weights and t.data_ptr() not in after}
    size = spec.preprocessing.img_size
    has_positions = any("pos_embed" in key or "relative_position_bias" in key for key in weights)
    is_resized = has_positions and old_size not in (None, size)
    return (
        weights,
        unused,
        [f"Resized the position embedding to {size_in_words(size)}."] if is_resized else [],
    )


def filled(
    spec: ModelSpec, weights: Mapping[str, Tensor], unused: Sequence[str], layers: tuple[HeadLayer, ...] = ()
) -> Classifier:
    """Return the network with exactly these weights, and with the head that they show."""
    prefixes = head_prefixes(shaped(spec.changed(classes=1)))
    head = [tensor for key, tensor in weights.items() if key.startswith(prefixes) and tensor.dim() > 1]
    spec = replace(spec.changed(classes=len(head[-1]) if head else 0), trained=True, head_layers=layers)
    if spec.timm_name == CONVERTED and spec.timm_kwargs["init_values"]:  # DINOv2's heads read several tokens
        blocks = head[0].shape[1] // spec.timm_kwargs["embed_dim"] - 1 if head else 0
        reads = {"mean_in_head": blocks > 0} | ({"head_blocks": blocks} if blocks > 1 else {})
        spec = replace(spec, timm_kwargs=spec.timm_kwargs | reads)
    classifier = from_spec(spec)
    load_exactly(classifier.network, weights, spec.title)
    classifier.network.eval()
    return classifier.noting(Caution(unused_in_words(unused))) if unused else classifier


def describe(name: str) -> Backbone:
    """Return the backbone that `name` stands for. No weights are fetched yet."""
    if timm.is_model(registered := name.removeprefix("timm/")) and not name.startswith("local-dir:"):
        return _registered(registered)
    repository, place = _repository(name)
    with located(place):
        return _stored(repository, place)


def _repository(name: str) -> tuple[Repository, str]:
    """Return the folder or the hub's repository of this name, and the name without its source."""
    source, _, rest = name.partition(":")
    place = rest if source in ("hf-hub", "hf_hub", "local-dir") else name
    folder = user_path(place)
    if not source.startswith("hf") or place == name:
        if folder.is_dir():
            return Repository(folder), place
        if folder.is_file():
            raise VitlabError(f"{name}: is a file, not a model's name or folder; give it as checkpoint=FILE")
        if source == "local-dir" or place.startswith(("/", ".", "~")) or place.count("/") > 1:
            raise VitlabError(f"{name}: there is no such folder")
        if "/" not in place:
            require_timm_name(name)
    return Repository(place), place


def _registered(name: str) -> Backbone:
    try:
        settings = get_pretrained_cfg(name)
    except RuntimeError as error:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise VitlabError(unknown_name("pretrained weights", name, tagged)) from error
    with located(name):
        spec = _timm_spec(name, {}, settings.to_dict() if settings else {})
    return Backbone(spec, partial(_timm_weights, name, published=bool(settings and settings.has_weights)))


def adapted(repository: Repository, name: str, base_name: str | None = None) -> Backbone:
    """Return an adapter's base, or `base_name` in its place, with the adapter merged into its weights."""
    check_adapter(config := repository.document(ADAPTER_CONFIG))
    stated, revision = str(config.get("base_model_name_or_path") or ""), config.get("revision")
    if stated and revision and not user_path(stated).is_dir():
        stated = f"{stated}@{revision}"
    if not (base_name := base_name or stated):
        raise VitlabError("is an adapter that does not name its base; give that as backbone.name")
    try:
        if (user_path(base_name) / ADAPTER_CONFIG).is_file():
            raise VitlabError(f"{base_name}: is an adapter itself")
        base = describe(base_name)
    except VitlabError as error:
        raise VitlabError(f"its base {error}; backbone.name gives another") from error
    adapter = repository.tensors(ADAPTER_FILES)
    if any(".lora_" not in key and tensor.dim() == 2 for key, tensor in adapter.items()):
        base = base._replace(spec=replace(base.spec, classes=None))  # it brings a head of its own
    # Training scripts save the processor, and some the class names, beside the adapter.
    if base.spec.timm_name in CONVERTED_NETWORKS and any(map(repository.file, _CONFIGS)):
        home = _repository(base_name)[0]
        has_own_config = repository.file(_CONFIGS[0]) is not None
        model, processor = (repository.document(file) or home.document(file) for file in _CONFIGS)
        own = _converted(model, processor, name)
        spec = replace(own.spec, classes=own.spec.classes if has_own_config else base.spec.classes)
        base = own._replace(spec=replace(spec, licence=base.spec.licence), weights=base.weights)
    spec = replace(base.spec, origin=f"{name} on {base_name}")
    return base._replace(spec=spec, weights=lambda: merged(base.weights(), adapter, config))


def _stored(repository: Repository, name: str) -> Backbone:
    config = repository.document("config.json")
    if (not config or isinstance(repository.place, Path)) and repository.file(ADAPTER_CONFIG):
        return adapted(repository, name)
    if not config:
        raise VitlabError("has no config.json, so it is no model of timm or Transformers")
    if config.get("format") == FORMAT:
        raise VitlabError("was exported by vitlab; give it as checkpoint=FOLDER")
    if "architecture" in config:
        settings = config.get("pretrained_cfg", config) | config
        spec = _timm_spec(str(config["architecture"]), config.get("model_args") or {}, settings)
        reason = None if settings.get("mean") and settings.get("std") else "its config.json lacks them"
        is_local = isinstance(repository.place, Path)
        weights = repository.tensors if is_local else partial(_timm_weights, f"hf-hub:{repository.place}")
        return Backbone(
            replace(spec, origin=name, licence=spec.licence or repository.licence()), weights, reason
        )
    backbone = _converted(config, repository.document("preprocessor_config.json"), name)
    spec = replace(backbone.spec, licence=repository.licence())
    return backbone._replace(spec=spec, weights=repository.tensors)


def _converted(config: Mapping[str, Any], processor: Mapping[str, Any], name: str) -> Backbone:
    spec = transformers_spec(config, processor, name)
    reason = None if states_normalisation(processor) else "no preprocessor_config.json states them"
    return Backbone(spec, dict, reason, positions_size(config), tuple(head_notes(config)))


def _timm_spec(name: str, kwargs: Mapping[str, Any], settings: Mapping[str, Any]) -> ModelSpec:
    channels, height, width = settings.get("input_size") or (3, 224, 224)
    if channels not in (1, 3):
        raise VitlabError(f"reads images of {channels} channels, and vitlab takes only RGB and grey ones")
    keys = ("mean", "std", "crop_pct", "interpolation", "crop_mode")
    steps = Preprocessing((height, width), **{key: settings[key] for key in keys if settings.get(key)})
    count, names = settings.get("num_classes", 1000), settings.get("label_names")
    is_sized = settings.get("fixed_input_size") or "img_size" in kwargs
    return ModelSpec(
        timm_name=name,
        timm_kwargs={**kwargs, "img_size": height} if is_sized else dict(kwargs),
        num_classes=count,
        classes=tuple(map(str, names)) if isinstance(names, list) and len(names) == count else None,
        preprocessing=steps,
        licence=settings.get("license") or None,
    ).changed(channels=kwargs.get("in_chans", channels))


def _timm_weights(name: str, published: bool = True) -> Mapping[str, Tensor]:
    """Return the pretrained weights as timm loads them, since it knows each model's source and quirks."""
    if not published:
        raise VitlabError("has no pretrained weights; set backbone.pretrained=false")
    try:
        return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # of the hub's client, of its HTTP library, or of the loader
        raise unavailable("its pretrained weights", error) from error
