"""Trains and evaluates the arms of one calibration, as steps that a continued run skips.

Each arm starts from its parent's file, so a continued run does exactly what an undisturbed one does.
"""

import logging
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vitlab.calibration.arm_folders import (
    ARMS,
    DIVERGED_NAME,
    HISTORY_NAME,
    SharedSteps,
    predictions_name,
    shared_folder,
)
from vitlab.calibration.arm_training import ArmTraining
from vitlab.calibration.arms import BASELINE, Arm
from vitlab.calibration.batches import by_whole_steps
from vitlab.calibration.class_relevance import class_relevance
from vitlab.calibration.diagnostics_module import each_image
from vitlab.calibration.diagnostics_samples import spread_order
from vitlab.calibration.mask_files import MASKS_NAME, load_masks, save_masks
from vitlab.calibration.masks import Masks, masks_at
from vitlab.calibration.module import CalibratorModule
from vitlab.calibration.outcomes import Outcome, Outcomes, is_outrun
from vitlab.calibration.ridge_head import MOST_IMAGES, fit_heads, linear_heads
from vitlab.config.calibration import CalibrationConfig
from vitlab.data.imageset import ImageSet
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint, save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.counting import measured_costs
from vitlab.models.two_pass import Stream
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.storage.steps import Steps
from vitlab.tasks.calibrate.start import Start
from vitlab.tasks.train.fitting import TEMPERATURE_IMAGES, Fitting
from vitlab.training.classifier import DivergedError, Epoch
from vitlab.training.evaluation import Accuracy, accuracy_of, evaluate
from vitlab.training.recipe import Recipe
from vitlab.training.resuming import RESUME_NAME

_ERRORS = ("ece", "ece_unscaled")  # the first records lack them
log = logging.getLogger(__name__)


class _DivergedArm(VitlabError):
    """An arm's loss or weights are not finite. The run goes on without it."""


def _record(accuracy: Accuracy) -> dict[str, Any]:
    values = {key: getattr(accuracy, key) for key in ("top1", "top5", *_ERRORS)}
    return values | {"predictions": accuracy.predictions.tolist()}


class ArmRunner:
    def __init__(
        self, start: Start, settings: CalibrationConfig, recipe: Recipe, fitting: Fitting, steps: Steps
    ) -> None:
        """`recipe` is that of a stage. The arms are saved within `steps`."""
        self.start, self.settings, self.recipe = start, settings, recipe
        self.fitting, self.job, self.steps = fitting, fitting.job, steps.within(ARMS)
        self.depth = Stream(start.classifier.network).depth
        self.rate_share = start.rate_share if settings.scale_lr else 1
        self.reused: list[Arm] = []

    def model_path(self, arm: Arm) -> Path:
        return self.steps.within(arm.name).path(CHECKPOINT_NAME)

    def outcomes(self, arms: list[Arm], forced: Arm | None = None) -> Outcomes:
        """Train and measure `arms`, each of which follows its parent.

        Those that diverge are left out, and so are the later stages of outrun rivals, except for `forced`.
        """
        found: dict[Arm, Outcome] = {}
        costs: dict[bool, tuple[int, int]] = {}
        val, has_feedback = self.start.splits.val, self.start.classifier.spec.feedback is not None
        for arm in arms:
            if is_outrun(arm, found) and not (forced and forced.stage == arm.stage):
                continue
            if (arm != BASELINE and arm.parent not in found) or (history := self._history(arm)) is None:
                continue
            if arm.stage == "dim":  # a run that continues or reuses the arm needs their file and notes too
                self.masks(arm.parent)
            is_two_pass = (has_feedback or "token" in arm.stages) and arm.stage != "fold_back"
            if is_two_pass not in costs:
                model = load_checkpoint(self.model_path(arm))
                steps = model.spec.preprocessing
                costs[is_two_pass] = measured_costs(model.network, steps.img_size, len(steps.mean))
            accuracy = self._accuracy(arm, self.start.verdict_images)
            validation = self._accuracy(arm, val) if val else None
            found[arm] = Outcome(accuracy, validation, history, *costs[is_two_pass], arm in self.reused)
        return found

    def _history(self, arm: Arm) -> list[Epoch] | None:
        """Train the arm unless it has finished, and return its epochs, or None if it diverged."""
        training = ArmTraining(arm, self.settings, self.recipe, self.fitting.config.seed, self.rate_share)
        causes = training.causes(self.start.classifier.spec.feedback is not None)
        steps = self._steps(arm, None if arm == BASELINE else arm.parent, causes)

        def train() -> None:
            history = self._train(training, steps.own)
            steps.own.write(HISTORY_NAME, {"epochs": [row._asdict() for row in history]})
            steps.own.discard(RESUME_NAME)

        try:
            if not steps.own.has(DIVERGED_NAME) and steps.finish([CHECKPOINT_NAME, HISTORY_NAME], train):
                self.reused.append(arm)
        except _DivergedArm as error:
            steps.own.write(DIVERGED_NAME, {"cause": str(error)})
        if cause := steps.own.read(DIVERGED_NAME, itemgetter("cause")):
            for leftover in (RESUME_NAME, CHECKPOINT_NAME):
                steps.own.discard(leftover)
            self.job.note(f"Warning: {arm.title} diverged ({cause}); it and any later stage are left out.")
            return None
        return steps.own.read(HISTORY_NAME, lambda saved: [Epoch(**row) for row in saved["epochs"]]) or []

    def _accuracy(self, arm: Arm, images: ImageSet) -> Accuracy:
        steps = self._steps(arm, arm)
        name = predictions_name(images)

        def measure() -> None:
            model = load_checkpoint(self.model_path(arm))
            trainer = make_trainer(self.job, self.fitting.devices, [ProgressBar("Evaluating", "batch")])
            found = evaluate(
                model.network, self.fitting.loader(model, images), trainer, model.spec.temperature
            )
            steps.own.write(name, _record(found))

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
        model, objective = training.model_and_objective(
            parent, partial(self.masks, arm.parent), partial(load_checkpoint, self.model_path(BASELINE))
        )
        data = by_whole_steps(self.fitting.data(model, self.start.splits, recipe, training.data_seed))
        if arm == BASELINE and self.settings.baseline.ridge_head and self.start.has_new_head:
            self._fit_head(model)
        module = CalibratorModule(
            model.network,
            recipe,
            data.batching.steps,
            objective,
            training.rates(model),
            layer_decay=self.settings.layer_decay,
            averages=arm.stage == "averaging",
        )
        module.log_prefix = f"{arm.name}/"
        if val := self.start.splits.val:
            module.prefer_later_epochs(len(val))
        log.info("Training %s for %s.", arm.title, counted(recipe.epochs * data.batching.steps, "step"))
        try:
            self.fitting.fit(model, module, data, steps, training.rate_keys(model))
        except VitlabError as error:
            if arm != BASELINE and isinstance(error.__cause__, DivergedError):
                raise _DivergedArm(str(error.__cause__)) from error
            raise VitlabError(f"{arm.title}: {error}") from error
        self._validate(model, steps)
        return module.history

    def _validate(self, model: Classifier, steps: Steps) -> None:
        """Save the model with its temperature and, where the same pass gives them, its predictions."""
        val = self.start.splits.val
        found = self.fitting.logits(model, val) if val and len(val) <= TEMPERATURE_IMAGES else None
        temperature = self.fitting.with_temperature(model, val, steps, found).spec.temperature
        if val and found:
            steps.write(predictions_name(val), _record(accuracy_of(**found, temperature=temperature)))

    def _fit_head(self, model: Classifier) -> None:
        if not (heads := linear_heads(model)):
            self.job.note("The head is no plain linear layer, so it starts at random.")
            return
        found = self._vectors(model, sorted(spread_order(self.start.splits.train.labels, 0)[:MOST_IMAGES]))
        fit_heads(heads, **found, smoothing=self.recipe.label_smoothing)

    def _vectors(self, model: Classifier, rows: list[int]) -> dict[str, Tensor]:
        """Return the `vectors` that the head reads, and the `labels`, of some training images."""
        images, stream = self.start.splits.train, Stream(model.network)

        def measure(batch: Tensor, labels: Tensor, _: Tensor) -> dict[str, Tensor]:
            return {"vectors": stream.vector(stream.lean_trace(batch), stream.depth), "labels": labels}

        loader = self.fitting.loader(model, images if len(rows) == len(images) else images.subset(rows))
        return each_image(model.network, measure, loader, make_trainer(self.job, self.fitting.devices))

    def _steps(self, arm: Arm, source: Arm | None, *causes: Any) -> SharedSteps:
        """Return the arm's steps, for files made from the model of `source`, or from the starting model."""
        store, fitting = self.settings.reuse, self.fitting
        own = self.steps.within(arm.name)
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
