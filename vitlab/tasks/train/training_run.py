"""The run that the tasks with one fit share: train, then fit a temperature and evaluate."""

import logging
from collections.abc import Callable

from vitlab.config.schema import Config
from vitlab.data.batching import Batching
from vitlab.data.held_out import Splits
from vitlab.data.notes import counted
from vitlab.models.checkpoints import CHECKPOINT_NAME
from vitlab.models.classifier import Classifier
from vitlab.models.model_spec import size_in_words
from vitlab.reports.report import Report
from vitlab.reports.training import training_report
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import make_trainer
from vitlab.tasks.train.fitting import Fitting
from vitlab.training.classifier import ClassifierModule
from vitlab.training.evaluation import evaluate
from vitlab.training.recipe import Recipe

log = logging.getLogger(__name__)


def train(
    classifier: Classifier,
    make_module: Callable[[int], ClassifierModule],
    splits: Splits,
    config: Config,
    job: Job,
) -> Report:
    """Train the classifier, evaluate the kept weights, and return the report.

    `make_module` takes the steps in an epoch, and gives a module that trains `classifier.network`.
    """
    fitting = Fitting(config, job)
    recipe = config.recipe.model_copy(update={"keep": fitting.keep(config.recipe)})
    data = fitting.data(classifier, splits, recipe, config.seed)
    module = make_module(data.batching.steps)
    held_out = getattr(splits, splits.reported)
    loader = None if held_out is None else fitting.loader(classifier, held_out)
    job.begin()
    job.note(*_schedule_notes(recipe, data.batching))
    size = size_in_words(classifier.spec.preprocessing.img_size)
    log.info("Training %s on %s at %s.", classifier.spec.title, counted(len(splits.train), "image"), size)
    kept = fitting.fit(classifier, module, data, fitting.steps)
    if not classifier.spec.is_supernet:  # each of its subnets would need a temperature of its own
        classifier = fitting.with_temperature(classifier, splits.val, fitting.steps)
    accuracy = None
    if loader is not None:
        accuracy = evaluate(module, loader, make_trainer(job, fitting.devices), classifier.spec.temperature)
    return training_report(
        classifier, module.history, kept, accuracy, splits, recipe, job.path / CHECKPOINT_NAME
    )


def _schedule_notes(recipe: Recipe, batching: Batching) -> list[str]:
    scaling = f" ({recipe.lr:g} × {recipe.batch_size}/{recipe.lr_batch_size})" if recipe.lr_batch_size else ""
    return [
        f"Effective learning rate: {recipe.peak_lr:g}{scaling}.",
        f"{counted(recipe.epochs, 'epoch')} of {counted(batching.steps, 'step')}. A step takes "
        f"{counted(batching.step_size, 'image')}, in {counted(batching.accumulation, 'pass')} "
        f"on {counted(batching.processes, 'process')}.",
    ]
