"""The retrain task: train a found architecture, or any backbone."""

from functools import partial

from vitlab.config.schema import Config
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.adaptation import fitted_to
from vitlab.tasks.model_choice import load_model
from vitlab.tasks.recipe_choice import checked_recipe
from vitlab.tasks.split_choice import open_splits
from vitlab.tasks.training_run import train
from vitlab.training.classifier import ClassifierModule


def run(config: Config, job: Job) -> Report:
    recipe = checked_recipe(config)
    start = load_model(config, job, img_size=recipe.img_size)
    splits = open_splits(config, job)
    classifier = fitted_to(start, splits.train, config, job)
    return train(classifier, partial(ClassifierModule, classifier.network, recipe), splits, config, job)
