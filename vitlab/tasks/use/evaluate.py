"""The evaluate task: a model's accuracy on one split."""

import logging
from dataclasses import asdict

from vitlab.config.schema import Config
from vitlab.data.evaluation import eval_loader
from vitlab.data.notes import counted
from vitlab.data.order_check import check_class_order
from vitlab.errors import VitlabError
from vitlab.reports.evaluation import evaluation_report
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.tasks.inputs.model import load_model
from vitlab.tasks.inputs.model_history import history_of
from vitlab.tasks.inputs.splits import evaluated_images
from vitlab.training.evaluation import evaluate

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    if config.checkpoint is None and config.backbone.name is None:
        raise VitlabError(
            "there are no weights to evaluate; valid choices: checkpoint=FILE, backbone.name=NAME"
        )
    classifier = load_model(config, job)
    spec, settings = classifier.spec, config.evaluate
    evaluated, matched = evaluated_images(config, job, spec, history_of(config, spec))
    images = evaluated.images
    if spec.is_supernet:
        job.note("No arch is given, so the whole supernet is evaluated.")
    loader = eval_loader(
        images,
        **asdict(spec.preprocessing),
        batch_size=settings.batch_size,
        workers=devices.data_workers(config.trainer.workers),
        device=devices.of_process(job.rank),
    )
    job.begin()
    log.info("Evaluating %s on %s.", spec.title, images.in_words(evaluated.split))
    trainer = make_trainer(job, devices, [ProgressBar("Evaluating", "batch")])
    accuracy = evaluate(classifier.network, loader, trainer, spec.temperature)
    if failed := int((accuracy.predictions < 0).sum()):
        job.note(f"Warning: the logits of {counted(failed, 'image')} are not finite, and count as wrong.")
    if matched.is_assumed and spec.trained:
        check_class_order(accuracy.labels.numpy(), accuracy.predictions.numpy(), images.classes, spec.title)
    return evaluation_report(accuracy, classifier, evaluated, config.dataset)
