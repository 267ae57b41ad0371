"""What a calibration settles before its first step: the model, the images and the layers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from vitlab.calibration.arm_training import backbone_rate_share
from vitlab.calibration.arms import compared_arms, idle_extras
from vitlab.calibration.settings import Extra
from vitlab.config.backbone import BackboneConfig
from vitlab.config.schema import Config
from vitlab.data.class_matching import match_classes
from vitlab.data.held_out import Splits
from vitlab.data.imageset import ImageSet
from vitlab.data.source import SPLITS
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import Size, sides
from vitlab.models.timm_layout import refuse_by_name
from vitlab.models.two_pass import Stream, through_feedback, without_feedback
from vitlab.runtime.job import Job
from vitlab.runtime.run_folder import RUN_FILE
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.model_history import history_of, trained_on
from vitlab.tasks.inputs.order_trial import try_class_order
from vitlab.tasks.inputs.splits import refuse_training_split, splits_with_verdict, with_model_scale
from vitlab.tasks.train.adaptation import fitted_to, training_size


@dataclass(frozen=True)
class Start:
    classifier: Classifier  # before the baseline's epochs
    splits: Splits  # labelled by the positions of the model's logits
    split: str  # the one that the verdict is on
    has_new_head: bool = False
    rate_share: float = 1  # that suits the size of its weights

    @property
    def verdict_images(self) -> ImageSet:
        images: ImageSet = getattr(self.splits, self.split)
        return images


def starting_point(config: Config, job: Job) -> Start:
    config, settings = _without_default_backbone(config, job), config.calibration
    refuse_training_split(config, "the arms")
    if config.backbone.name is not None:
        refuse_by_name(config.backbone.name)
    size = config.backbone.img_size or training_size(config)
    model = load_model(config, job, img_size=size)
    _check(model, config)
    if not (job.path / RUN_FILE).is_file():  # a stored run continues as it began
        _refuse_uncovered_pixels(model, size, config)
        _refuse_idle_extras(model, config, job)
    history = history_of(config, model.spec)
    gets_new_head = settings.baseline.epochs or not model.spec.trained
    reading = config if gets_new_head else with_model_scale(config, history)
    splits, split = splits_with_verdict(reading, job, history, "the arms")
    if not model.spec.trained:
        job.note(f"{model.spec.title} starts from untrained weights.")
    if settings.layer_decay < 1 and not hasattr(without_feedback(model).network, "group_matcher"):
        job.note(f"{model.spec.title} has no group_matcher, so calibration.layer_decay does not apply.")
    given, share = model.spec, backbone_rate_share(model)
    if gets_new_head:
        model = through_feedback(
            model, partial(fitted_to, splits=splits, history=history, config=config, job=job)
        )
    else:
        splits = _with_model_labels(splits, model, job)
    spec = replace(trained_on(model.spec, splits, history), is_supernet=False).changed(
        crop_pct=config.backbone.crop_pct or settings.crop_pct
    )
    return Start(
        replace(model, spec=spec), splits, split, not given.trained or given.classes != spec.classes, share
    )


def _without_default_backbone(config: Config, job: Job) -> Config:
    """Return the config without the experiment's backbone, if the user names a model."""
    stated = job.spec.stated_keys
    if "backbone" in stated or not any(
        key in stated and getattr(config, key) for key in ("checkpoint", "arch")
    ):
        return config
    kept = {key: value for key, value in config.backbone if f"backbone.{key}" in stated}
    return config.model_copy(update={"backbone": BackboneConfig.model_validate(kept)})


def _check(model: Classifier, config: Config) -> None:
    settings, depth = config.calibration, Stream(model.network, model.spec.title).depth
    if config.recipe.pretrained_lr_scale != 1:
        raise VitlabError(
            "recipe.pretrained_lr_scale: in a calibration recipe.lr is the backbone's rate, and "
            "calibration.head_lr the head's; valid choice here: 1"
        )
    if not Stream(model.network).layout.shows_blocks and (settings.stages, settings.dim.layer) != ("dim", -1):
        raise VitlabError(
            f"{model.spec.title} shows only the vector that its head reads; valid choice: calibration=dim, "
            "with calibration.dim.layer=-1"
        )
    if settings.stages != "dim":
        if model.spec.feedback is not None:
            raise VitlabError(
                f"calibration={settings.stages}: {config.checkpoint} has had the token stage; "
                "valid choices: dim"
            )
        settings.token.layers_within(depth)
    if settings.stages != "token":
        settings.dim.layer_within(depth)


def _refuse_uncovered_pixels(model: Classifier, size: Size | None, config: Config) -> None:
    """Refuse an image size that patches do not cover. A model's own size stands, as it was trained so."""
    key = "backbone.img_size" if config.backbone.img_size else "recipe.img_size"
    patch = Stream(model.network).layout.patch_size
    for side in sides(size) if size else ():
        if (covered := side - side % patch) < side:
            which = "each side" if isinstance(size, int) else f"the side of {side}"
            raise VitlabError(
                f"{key}={size}: patches of {patch} px would cover only {covered} px of {which}; "
                f"valid choices: a multiple of {patch}, such as {covered + patch}"
            )


def _refuse_idle_extras(model: Classifier, config: Config, job: Job) -> None:
    """Refuse extras that the user asked for in vain. An experiment's own apply where they have a stage."""
    settings = config.calibration
    idle = idle_extras(settings, compared_arms(settings, model.spec.feedback is not None))
    # In a sweep over the extras, an arm's keys are meant for some of the jobs.
    others = (other["calibration"]["extras"] for other in job.spec.sweep_configs)
    running = {*settings.extras}.difference(idle).union(*others)
    for key in sorted(job.spec.typed_keys):
        group, _, extra = key.rpartition(".")[0].partition(".")
        if group == "calibration" and extra in get_args(Extra) and extra not in running:
            raise VitlabError(
                f"{key} would be ignored: it is for calibration.extras=[{extra}], with its stage"
            )
    if idle and "calibration.extras" in {*job.spec.stated_keys, *job.spec.file_keys}:
        raise VitlabError(
            f"calibration.extras: calibration={settings.stages} has no stage for {' or '.join(idle)}; "
            "random_masks and no_mask need the dimension stage, and fold_back the token stage"
        )


def _with_model_labels(splits: Splits, model: Classifier, job: Job) -> Splits:
    remedy = "calibration.baseline.epochs above 0 trains a head for them"
    opened = {split: images for split in SPLITS if (images := getattr(splits, split))}
    matched = {split: match_classes(images, model.spec, remedy) for split, images in opened.items()}
    job.note(*(note for images, _ in matched.values() for note in images.notes))
    try_class_order(model, matched["train"])
    labelled: dict[str, Any] = {split: images for split, (images, _) in matched.items()}
    return replace(splits, **labelled)
