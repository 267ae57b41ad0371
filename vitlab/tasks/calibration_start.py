"""What a calibration settles before its first step: the model, the images and the layers."""

from dataclasses import dataclass, replace
from functools import partial

from vitlab.config.backbone import BackboneConfig
from vitlab.config.schema import Config
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.layouts import refuse_by_name
from vitlab.models.two_pass import Stream, through_feedback
from vitlab.runtime.job import Job
from vitlab.tasks.adaptation import fitted_to
from vitlab.tasks.class_matching import with_model_labels
from vitlab.tasks.model_choice import load_model
from vitlab.tasks.split_choice import Splits, open_judged_splits, refuse_training_split


@dataclass(frozen=True)
class Start:
    classifier: Classifier  # before the baseline's epochs
    splits: Splits  # labelled by the positions of the model's logits
    split: str  # the one that the verdict is on

    @property
    def judged(self) -> ImageSet:
        images: ImageSet = getattr(self.splits, self.split)
        return images


def starting_point(config: Config, job: Job) -> Start:
    config, settings = _without_default_backbone(config, job), config.calibration
    refuse_training_split(config, "the arms")
    if config.backbone.name is not None:
        refuse_by_name(config.backbone.name)
    model = load_model(config, job, img_size=config.recipe.img_size)
    _check(model, config)
    size, patch = model.spec.preprocessing.img_size, Stream(model.network).layout.patch_size
    if size % patch:
        job.note(
            f"Warning: patches of {patch} px cover only {size - size % patch} of the image's {size} px; "
            f"set backbone.img_size to a multiple of {patch}."
        )
    splits, split = open_judged_splits(config, job, "the arms")
    if config.checkpoint and getattr(splits, split).held_out:
        job.note(
            f"Warning: the verdict is on images held out from the training folder. If {config.checkpoint} "
            "was trained there, it has seen them, unless it had the same seed and dataset.val_fraction."
        )
    elif model.spec.trained and not settings.baseline.epochs and getattr(splits, split).held_out:
        job.note(
            f"Warning: the verdict is on images held out from the training folder. If {model.spec.title} "
            "was pretrained there, it has seen them."
        )
    if not model.spec.trained:
        job.note(f"{model.spec.title} starts from untrained weights.")
    if settings.baseline.epochs or not model.spec.trained:
        model = through_feedback(model, partial(fitted_to, images=splits.train, config=config, job=job))
    else:
        splits = _with_model_labels(splits, model, job)
    spec = replace(model.spec, is_supernet=False).changed(
        crop_pct=config.backbone.crop_pct or settings.crop_pct
    )
    return Start(replace(model, spec=spec), splits, split)


def _without_default_backbone(config: Config, job: Job) -> Config:
    """A user's own model takes the place of the experiment's backbone."""
    typed = job.spec.typed_keys
    if "backbone" in typed or not any(
        key in typed and getattr(config, key) for key in ("checkpoint", "arch")
    ):
        return config
    kept = {key: value for key, value in config.backbone if f"backbone.{key}" in typed}
    return config.model_copy(update={"backbone": BackboneConfig.model_validate(kept)})


def _check(model: Classifier, config: Config) -> None:
    settings, depth = config.calibration, Stream(model.network, model.spec.title).depth
    if settings.stages != "dim":
        if model.spec.feedback is not None:
            raise VitlabError(
                f"calibration={settings.stages}: {config.checkpoint} has had the token stage; "
                "valid choices: dim"
            )
        settings.token.layers_within(depth)
    if settings.stages != "token":
        settings.dim.layer_within(depth)


def _with_model_labels(splits: Splits, model: Classifier, job: Job) -> Splits:
    def labelled(images: ImageSet) -> ImageSet:
        remedy = "calibration.baseline.epochs above 0 trains a head for them"
        images = with_model_labels(images, model.spec, remedy)
        job.note(*images.notes)
        return images

    return Splits(
        labelled(splits.train), splits.val and labelled(splits.val), splits.test and labelled(splits.test)
    )
