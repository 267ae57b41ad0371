"""The model that the keys `checkpoint`, `arch` and `backbone.name` choose."""

from functools import partial
from pathlib import Path

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import Unrecorded, checkpoint_files, is_adapter, load_checkpoint
from vitlab.models.checksums import weights_sha256
from vitlab.models.classifier import Classifier, from_arch
from vitlab.models.family import Supernet
from vitlab.models.model_spec import ModelSpec, Size, shape_in_words
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.tasks.inputs.architectures import given_arch
from vitlab.tasks.inputs.space import place_in_space, warn_if_outside_bundled_spaces


def load_model(config: Config, job: Job, *, img_size: Size | None = None) -> Classifier:
    """Return the model with its own head. Its size is `backbone.img_size`, else `img_size`, else its own."""
    backbone, size = config.backbone, config.backbone.img_size or img_size
    if config.arch is not None and backbone.name is not None:
        raise VitlabError(f"arch and backbone.name={backbone.name} each name a network; give only one")
    is_named = any(key is not None for key in (config.arch, config.checkpoint, backbone.name))
    source = config.arch if is_named else config.default_arch
    arch = None if source is None else given_arch(source, job)[0]
    if config.checkpoint is not None:
        if not config.checkpoint.strip():
            raise VitlabError("checkpoint: is blank; give a file or a model's folder")
        _refuse_two_checkpoints(config)
        classifier = open_checkpoint(config.checkpoint, config, arch=arch, img_size=size)
        record_checkpoint("checkpoint", config.checkpoint, job)
        if is_adapter(checkpoint_files(config.checkpoint)[0]):  # its base is an input too
            job.record_input("merged weights", weights_sha256(classifier.network))
        if arch is not None and config.supernet.name == "auto":
            warn_if_outside_bundled_spaces([arch], job)
    elif config.supernet.checkpoint is not None:
        raise VitlabError("supernet.checkpoint is for scoring; give this task's weights as checkpoint=FILE")
    elif backbone.weights != "auto":
        raise VitlabError(f"backbone.weights={backbone.weights} chooses within a file; give checkpoint=FILE")
    elif stated := [key for key in Unrecorded._fields if getattr(backbone, key) is not None]:
        raise VitlabError(f"backbone.{stated[0]} describes a state dict; give checkpoint=FILE")
    elif backbone.name is not None:
        from vitlab.models.backbones import from_backbone  # timm takes seconds to import

        classifier = from_backbone(
            backbone.name,
            pretrained=backbone.pretrained,
            img_size=size,
            seed=config.seed,
            preprocessing=backbone.preprocessing,
            require_normalisation=_needs_normalisation(config),
        )
        if backbone.pretrained:
            job.record_input("backbone", weights_sha256(classifier.network))
    elif arch is not None:
        with located("arch"):
            (placed,), _ = place_in_space([arch], config.supernet, job)
            classifier = from_arch(placed, seed=config.seed, img_size=size, **backbone.preprocessing)
    else:
        raise VitlabError("no model is given; valid choices: checkpoint=FILE, arch=FILE, backbone.name=NAME")
    job.note(*classifier.notes)
    if classifier.spec.trained and _needs_normalisation(config):
        job.note(_preprocessing_in_words(classifier.spec))
    return classifier


def open_checkpoint(
    path: str, config: Config, *, arch: Architecture | None = None, img_size: Size | None = None
) -> Classifier:
    """Return the model in `path`, read as the `backbone` keys and `supernet.qkv_order` say."""
    return load_checkpoint(
        path,
        backbone=config.backbone.name,
        arch=arch,
        weights=config.backbone.weights,
        qkv_order=config.supernet.qkv_order,
        img_size=img_size,
        preprocessing=config.backbone.preprocessing,
        require_normalisation=_needs_normalisation(config),
        unrecorded=Unrecorded(
            config.backbone.num_heads, config.backbone.head, config.backbone.head_activation
        ),
        settle_activation=partial(_settle_activation, config),
    )


def _settle_activation(config: Config, model: Classifier) -> Classifier:
    from vitlab.tasks.inputs.activation_trial import try_activations  # timm takes seconds to import

    return try_activations(config, model)


def _needs_normalisation(config: Config) -> bool:
    """Return whether the task feeds the model images or stores its preprocessing."""
    if config.task.name == "inspect":
        return False
    return config.task.name == "export" or config.dataset.name != "gaussian"


def _preprocessing_in_words(spec: ModelSpec) -> str:
    steps = spec.preprocessing
    mean, std = (", ".join(f"{value:.4g}" for value in values) for values in (steps.mean, steps.std))
    return (
        f"As loaded, it reads {shape_in_words(steps.input_shape)} with mean ({mean}), deviation ({std}), "
        f"crop {steps.crop_pct:.4g} and {steps.interpolation} interpolation."
    )


def _refuse_two_checkpoints(config: Config) -> None:
    paths = {user_path(path).resolve() for path in (config.checkpoint, config.supernet.checkpoint) if path}
    if len(paths) > 1:
        raise VitlabError("checkpoint and supernet.checkpoint name different files; give only one")


def load_supernet(path: str, config: Config, job: Job) -> tuple[Supernet, ModelSpec]:
    """Return the supernet in `path`, the value of `checkpoint` or `supernet.checkpoint`, and its spec."""
    _refuse_two_checkpoints(config)
    classifier = open_checkpoint(path, config)
    if not isinstance(network := classifier.network, Supernet):
        raise VitlabError(
            f"{path}: holds {classifier.spec.title}, which is no supernet: it shares no weights"
        )
    job.note(*classifier.notes)
    record_checkpoint("checkpoint", path, job)
    return network, classifier.spec


def record_checkpoint(name: str, path: str | Path, job: Job) -> None:
    for index, file in enumerate(checkpoint_files(path)):
        job.record_input(f"{name}/{file.name}" if index else name, file)
