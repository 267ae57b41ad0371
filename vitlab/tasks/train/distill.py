"""The distill task: train `arch` with the teacher that `checkpoint` or `backbone.name` gives."""

from functools import partial

from vitlab.config.backbone import BackboneConfig
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.model_history import history_of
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
    sizes = teacher.spec.preprocessing.img_size, recipe.distillation.teacher_size
    job.note(f"The teacher is {teacher.spec.title}.")
    if sizes[0] != sizes[1]:
        job.note(
            f"The teacher was made for {sizes[0]} px and sees {sizes[1]} px "
            "(recipe.distillation.teacher_size)."
        )
    alone = config.model_copy(update={"checkpoint": None, "backbone": BackboneConfig.model_validate({})})
    start = load_model(alone, job, img_size=training_size(alone))
    history = history_of(config, teacher.spec)  # what the teacher has seen reaches the student
    splits = training_splits(config, job, history)
    student = fitted_to(start, splits, history, alone, job)
    make_module = partial(DistillationModule, student, teacher, recipe, seed=config.seed)
    return train(student, make_module, splits, config, job)
