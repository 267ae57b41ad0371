"""The distill task: train `arch` with the teacher that `checkpoint` or `backbone.name` gives."""

from dataclasses import replace
from functools import partial

from vitlab.config.backbone import BackboneConfig
from vitlab.config.schema import Config
from vitlab.data.class_matching import match_classes
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import size_in_words
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.order_trial import try_class_order
from vitlab.tasks.inputs.recipe import checked_recipe
from vitlab.tasks.inputs.splits import training_splits
from vitlab.tasks.train.adaptation import fitted_to, training_size
from vitlab.tasks.train.training_run import train
from vitlab.training.distillation import DistillationModule


def run(config: Config, job: Job) -> Report:
    recipe = checked_recipe(config)
    assert recipe.distillation is not None
    if config.arch is None:
        raise VitlabError("arch is missing; give the student as arch=FILE")
    if config.checkpoint is None and config.backbone.name is None:
        raise VitlabError(
            "there is no teacher; valid choices: checkpoint=FILE from +experiment=retrain "
            "backbone.name=NAME, or a pretrained backbone.name=NAME"
        )
    teacher = load_model(config.model_copy(update={"arch": None}), job)
    own, seen = teacher.spec.preprocessing.img_size, recipe.distillation.teacher_size
    job.note(f"The teacher is {teacher.spec.title}.")
    if seen and seen != own:
        job.note(
            f"The teacher was made for {size_in_words(own)} and sees {size_in_words(seen)} "
            "(recipe.distillation.teacher_size)."
        )
    alone = config.model_copy(update={"checkpoint": None, "backbone": BackboneConfig.model_validate({})})
    start = load_model(alone, job, img_size=training_size(alone))
    history = history_of(config, teacher.spec)  # what the teacher has seen reaches the student
    splits = training_splits(config, job, history)
    student = fitted_to(start, splits, history, alone, job)
    columns = _teacher_columns(teacher, splits.train, job) if recipe.distillation.logit_weight else None
    make_module = partial(DistillationModule, student, teacher, recipe, seed=config.seed, columns=columns)
    return train(student, make_module, splits, config, job)


def _teacher_columns(teacher: Classifier, images: ImageSet, job: Job) -> tuple[int, ...]:
    """Return the position of the teacher's logit for each class of `images`."""
    remedy = "first train the teacher on them with +experiment=transfer"
    matched = match_classes(images, teacher.spec, remedy)
    job.note(*matched.images.notes)
    teacher.network.eval()
    try_class_order(teacher, matched)
    labels = tuple(range(len(images.classes)))  # also of classes without a training image
    one_of_each = replace(images, keys=(images.keys[0],) * len(labels), labels=labels, contents=None)
    return match_classes(one_of_each, teacher.spec, remedy).images.labels
