"""The retrain task: train a found architecture, or any backbone."""

from functools import partial

from vitlab.config.schema import Config
from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.recipe import checked_recipe
from vitlab.tasks.inputs.splits import training_splits
from vitlab.tasks.train.adaptation import fitted_to, training_size
from vitlab.tasks.train.training_run import train
from vitlab.training.classifier import ClassifierModule


def run(config: Config, job: Job) -> Report:
    recipe = checked_recipe(config)
    start = load_model(config, job, img_size=training_size(config))
    history = history_of(config, start.spec)
    splits = training_splits(config, job, history)
    classifier = fitted_to(start, splits, history, config, job)
    pretrained = _trained_parameters(start, classifier)
    if pretrained and recipe.tune == "all" and (scale := recipe.pretrained_lr_scale) != 1:
        job.note(f"Pretrained weights learn at {recipe.peak_lr * scale:g} (recipe.pretrained_lr_scale).")
    make_module = partial(ClassifierModule, classifier.network, recipe, pretrained=pretrained)
    return train(classifier, make_module, splits, config, job)


def _trained_parameters(start: Classifier, adapted: Classifier) -> set[str]:
    """Return the names of the parameters that start from trained weights.

    That is none for an untrained model, and otherwise all but a new head's. A head that is kept learns as the
    others do.
    """
    if not start.spec.trained:
        return set()
    head = () if start.spec.classes == adapted.spec.classes else head_prefixes(adapted)
    return {name for name, _ in adapted.network.named_parameters() if not name.startswith(head)}
