"""What a diagnosis settles before it writes anything: the models, the images and the layers."""

from vitlab.calibration.diagnosis import ALONE, Plan
from vitlab.calibration.diagnostics_samples import of_each_class, spread_order
from vitlab.config.schema import Config
from vitlab.data.class_matching import match_classes
from vitlab.data.imageset import ImageSet
from vitlab.data.notes import counted
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.timm_layout import refuse_by_name
from vitlab.models.two_pass import Stream
from vitlab.runtime.job import Job
from vitlab.tasks.diagnose.source import CalibrationRun, calibration_run
from vitlab.tasks.inputs.model import load_model, open_checkpoint, record_checkpoint
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.order_trial import try_class_order
from vitlab.tasks.inputs.splits import refuse_training_split, splits_with_verdict, with_model_scale

_REMEDY = "+experiment=calibrate_small or +experiment=transfer trains a head"


def diagnosis_plan(config: Config, job: Job) -> tuple[Config, Plan]:
    """Return the config, with what a calibration's folder adds to it, and the plan."""
    if config.checkpoint is None and config.backbone.name is None:
        raise VitlabError(
            "there is no model to diagnose; valid choices: checkpoint=FOLDER of a calibration "
            "(+experiment=calibrate_demo makes one, offline), checkpoint=FILE, backbone.name=NAME"
        )
    refuse_training_split(config, "the masks")
    run = calibration_run(config.checkpoint)
    config = run.inherited(job) if run else config
    settings, models = config.diagnose, _models(config, run, job)
    depth = _shared_depth(models)
    layers = settings.layers_within(depth) | {config.calibration.dim.layer_within(depth)}

    history = history_of(config, *(model.spec for model in models.values()))
    splits, split = splits_with_verdict(with_model_scale(config, history), job, history, "the masks")
    train, whole = (_labelled(images, models, job) for images in (splits.train, getattr(splits, split)))
    for model in models.values():
        try_class_order(model, match_classes(splits.train, model.spec))
    is_as_run = not (settings.before or config.backbone.img_size or config.arch)
    return config, Plan(
        settings,
        config.calibration.dim,
        config.seed,
        models,
        tuple(sorted(layers)),
        train.subset(of_each_class(train.labels, settings.train_images, config.seed)),
        split,
        whole,
        whole.subset(spread_order(whole.labels, config.seed)[: settings.images]),
        run.predictions(whole) if run and is_as_run else None,
    )


def _models(config: Config, run: CalibrationRun | None, job: Job) -> dict[str, Classifier]:
    if config.backbone.name is not None:
        refuse_by_name(config.backbone.name)
    after = load_model(config.model_copy(update={"checkpoint": str(run.calibrated)}) if run else config, job)
    if not (path := config.diagnose.before or (run and run.baseline)):
        models = {ALONE: after}
    else:
        before = open_checkpoint(str(path), config, img_size=config.backbone.img_size)
        record_checkpoint("before", path, job)
        named = run.calibrated if run else config.checkpoint or after.spec.title
        job.note(*before.notes, f"Before is {path}, and after is {named}.")
        models = {"before": before, "after": after}
    for model in models.values():
        if not model.spec.trained:
            job.note(f"Warning: {model.spec.title} has untrained weights.")
    return models


def _shared_depth(models: dict[str, Classifier]) -> int:
    depths = []
    for model in models.values():
        layout = Stream(model.network, model.spec.title).layout
        if not layout.shows_blocks:
            raise VitlabError(f"{model.spec.title} cannot be diagnosed: it does not show its blocks' tokens")
        depths.append(layout.depth)
        if not model.spec.num_classes:
            raise VitlabError(f"{model.spec.title}: has no head, so no class has relevance; {_REMEDY}")
    if depths[0] != depths[-1]:
        raise VitlabError(
            f"diagnose.before: has {counted(depths[0], 'layer')}, but the model after has {depths[1]}; "
            "diagnose each alone"
        )
    return depths[0]


def _labelled(images: ImageSet, models: dict[str, Classifier], job: Job) -> ImageSet:
    first, *others = (match_classes(images, model.spec, _REMEDY).images for model in models.values())
    if any((other.classes, other.labels) != (first.classes, first.labels) for other in others):
        raise VitlabError(
            "diagnose.before: has other classes than the model after, or another order; diagnose each alone"
        )
    job.note(*(note for labelled in (first, *others) for note in labelled.notes))
    return first
