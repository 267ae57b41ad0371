"""Trains and evaluates the arms of one calibration, as steps that a continued run skips.

Each arm starts from its parent's file, so a continued run does exactly what an undisturbed one does.
"""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch

from vitlab.calibration.arm_folders import ARMS, HISTORY_NAME, SharedSteps, predictions_name, shared_folder
from vitlab.calibration.arm_training import ArmTraining
from vitlab.calibration.arms import BASELINE, Arm
from vitlab.calibration.class_relevance import class_relevance
from vitlab.calibration.mask_files import MASKS_NAME, load_masks, save_masks
from vitlab.calibration.masks import Masks, masks_at
from vitlab.calibration.module import CalibratorModule
from vitlab.config.schema import Config
from vitlab.data.notes import counted, listed
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint, save_checkpoint
from vitlab.models.two_pass import Stream
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.storage.places import located
from vitlab.storage.steps import Steps
from vitlab.tasks.calibrate.start import Start
from vitlab.tasks.train.fitting import Fitting
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy, evaluate
from vitlab.training.resuming import RESUME_NAME

_ERRORS = ("ece", "ece_unscaled")  # the first records lack them
log = logging.getLogger(__name__)


class ArmRunner:
    def __init__(self, start: Start, config: Config, job: Job) -> None:
        self.start, self.config, self.job = start, config, job
        self.settings, self.fitting = config.calibration, Fitting(config, job)
        self.depth = Stream(start.classifier.network).depth
        self.reused: list[Arm] = []

    def model_path(self, arm: Arm) -> Path:
        return self.job.path / ARMS / arm.name / CHECKPOINT_NAME

    def history(self, arm: Arm) -> list[Epoch]:
        """Train the arm unless it has finished, and return its epochs. Its parent must have finished."""
        training = ArmTraining(arm, self.settings, self.config.recipe, self.config.seed)
        causes = training.causes(self.start.classifier.spec.feedback is not None)
        steps = self._steps(arm, None if arm == BASELINE else arm.parent, causes)

        def train() -> None:
            history = self._train(training, steps.own)
            steps.own.write(HISTORY_NAME, {"epochs": [row._asdict() for row in history]})
            steps.own.discard(RESUME_NAME)

        if steps.finish([CHECKPOINT_NAME, HISTORY_NAME], train):
            self.reused.append(arm)
        return steps.own.read(HISTORY_NAME, lambda saved: [Epoch(**row) for row in saved["epochs"]]) or []

    def accuracy(self, arm: Arm) -> Accuracy:
        images, steps = self.start.verdict_images, self._steps(arm, arm)
        name = predictions_name(images)

        def measure() -> None:
            model = load_checkpoint(self.model_path(arm))
            trainer = make_trainer(self.job, self.fitting.devices, [ProgressBar("Evaluating", "batch")])
            found = evaluate(
                model.network, self.fitting.loader(model, images), trainer, model.spec.temperature
            )
            values = {key: getattr(found, key) for key in ("top1", "top5", *_ERRORS)}
            steps.own.write(name, values | {"predictions": found.predictions.tolist()})

        def parse(saved: dict[str, Any]) -> Accuracy:
            answers = torch.tensor(saved["predictions"]), torch.tensor(images.labels)
            errors: dict[str, Any] = {key: saved.get(key) for key in _ERRORS}
            return Accuracy(len(images), saved["top1"], saved["top5"], *answers, **errors)

        steps.finish([name], measure)
        accuracy = steps.own.read(name, parse)
        assert accuracy
        return accuracy

    def masks(self, arm: Arm) -> Masks:
        """Return the masks of the arm's model, from the training images."""
        settings, images = self.settings.dim, self.start.splits.train
        steps = self._steps(arm, arm, settings.model_dump(exclude={"weight"}))

        def measure() -> None:
            model, layer = load_checkpoint(self.model_path(arm)), settings.layer_within(self.depth)
            bar = ProgressBar("Relevance", "batch")
            found = class_relevance(
                model.network,
                self.fitting.loader(model, images),
                make_trainer(self.job, self.fitting.devices, [bar], inference_mode=False),
                classes=model.spec.class_count,
                layers=[layer],
                settings=settings,
            )
            if self.job.is_main:
                save_masks(steps.own.path(MASKS_NAME), masks_at(found, layer, settings), images.classes)

        steps.finish([MASKS_NAME], measure)
        masks = load_masks(steps.own.path(MASKS_NAME))
        self._note_scarce_images(arm, masks)
        return masks

    def _train(self, training: ArmTraining, steps: Steps) -> list[Epoch]:
        arm, recipe = training.arm, training.recipe
        if not recipe.epochs:  # the baseline is the model as it was given
            if self.job.is_main:
                save_checkpoint(steps.path(CHECKPOINT_NAME), self.start.classifier)
            return []
        parent = self.start.classifier if arm == BASELINE else load_checkpoint(self.model_path(arm.parent))
        model, objective = training.model_and_objective(parent, partial(self.masks, arm.parent))
        data = self.fitting.data(model, self.start.splits, recipe, training.data_seed)
        module = CalibratorModule(
            model.network, recipe, data.batching.steps, objective, training.rates(model)
        )
        module.log_prefix = f"{arm.name}/"
        log.info("Training %s for %s.", arm.title, counted(recipe.epochs * data.batching.steps, "step"))
        with located(arm.title):
            self.fitting.fit(model, module, data, steps, training.rate_keys(model))
        self.fitting.with_temperature(model, self.start.splits.val, steps)
        return module.history

    def _steps(self, arm: Arm, source: Arm | None, *causes: Any) -> SharedSteps:
        """Return the arm's steps, for files made from the model of `source`, or from the starting model."""
        store, fitting = self.settings.reuse, self.fitting
        own = fitting.steps.within(f"{ARMS}/{arm.name}")
        if store is None or not self.job.is_main:
            return SharedSteps(own, None)
        model = self.start.classifier if source is None else self.model_path(source)
        # Weights, masks and predictions all depend on the arithmetic that made them.
        arithmetic = fitting.devices.accelerator, fitting.processes, fitting.precision
        return SharedSteps(
            own, shared_folder(store, arm.name, model, self.start.splits, [causes, arithmetic])
        )

    def _note_scarce_images(self, arm: Arm, masks: Masks) -> None:
        settings, classes = self.settings.dim, self.start.splits.train.classes
        if short := int(((masks.confident < settings.images) & (masks.images > 0)).sum()):
            self.job.note(
                f"Masks of {arm.title}: {short:,} of {counted(len(classes), 'class')} have fewer than "
                f"{settings.images} right training images with confidence above {settings.confidence:g}, "
                f"so the most confident right ones fill in (median: {int(masks.images.median())} a class)."
            )
        if empty := [classes[label] for label in (masks.images == 0).nonzero()[:, 0].tolist()]:
            self.job.note(
                f"Warning: {arm.title} predicts no training image of {counted(len(empty), 'class')} rightly "
                f"({listed(empty)}); their masks keep all dimensions."
            )
