"""The supernet_train task: train every subnet of a space at once."""

from dataclasses import replace
from functools import partial

from vitlab.config.schema import Config
from vitlab.data.held_out import History
from vitlab.errors import VitlabError
from vitlab.models.classifier import from_arch
from vitlab.models.family import Supernet
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.spaces.space import SharesWeights, require
from vitlab.tasks.inputs.recipe import checked_recipe
from vitlab.tasks.inputs.space import configured_space
from vitlab.tasks.inputs.splits import training_splits
from vitlab.tasks.train.adaptation import fitted_to
from vitlab.tasks.train.training_run import train
from vitlab.training.supernet import SupernetModule


def run(config: Config, job: Job) -> Report:
    recipe, space = checked_recipe(config), _space(config, job)
    splits, backbone = training_splits(config, job, History()), config.backbone
    start = from_arch(
        space.supernet,
        seed=config.seed,
        img_size=backbone.img_size or recipe.img_size,
        **backbone.preprocessing,
    )
    classifier = fitted_to(start, splits, History(), config, job)
    classifier = replace(classifier, spec=replace(classifier.spec, is_supernet=True))
    network = classifier.network
    if not isinstance(network, Supernet):
        raise VitlabError(f"supernet={space.name}: its family must build a vitlab.Supernet to share weights")
    space = space.with_geometry(network.arch.geometry)  # at the recipe's size, with the images' classes
    job.note(
        f"Each step trains one subnet of {space.name}. Accuracies are those of {space.largest_member.text}."
    )
    make_module = partial(SupernetModule, network, recipe, space=space, seed=config.seed)
    return train(classifier, make_module, splits, config, job)


def _space(config: Config, job: Job) -> SharesWeights:
    for key, value in (
        ("backbone.name", config.backbone.name),
        ("supernet.checkpoint", config.supernet.checkpoint),
    ):
        if value is not None:
            raise VitlabError(f"{key}: supernet_train trains the space of supernet= from scratch; omit it")
    if config.trainer.compile:
        raise VitlabError("trainer.compile: every subnet would be compiled anew; valid choice here: false")
    space = configured_space(config.supernet, job)
    return require(space, SharesWeights, "supernet_train")
