"""Trains and evaluates the arms of one calibration. Each starts from its parent's file, so a run that
continues does exactly what an undisturbed one does."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from vitlab.calibration.arms import BASELINE, Arm
from vitlab.calibration.class_relevance import class_relevance
from vitlab.calibration.mask_files import MASKS_NAME, load_masks, save_masks
from vitlab.calibration.masks import Masks, masks_at, shuffled
from vitlab.calibration.module import CalibratorModule, FoldBack, MaskedDistillation
from vitlab.config.schema import Config
from vitlab.data.notes import counted, listed
from vitlab.data.streams import stream
from vitlab.models.checkpoints import CHECKPOINT_NAME, load_checkpoint, save_checkpoint
from vitlab.models.classifier import Classifier, adapt, head_prefixes
from vitlab.models.model_spec import Feedback
from vitlab.models.two_pass import Stream, TwoPass, through_feedback, with_feedback, without_feedback
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, from_first_process, make_trainer
from vitlab.storage.places import located
from vitlab.tasks.calibrate.arm_folders import ARMS, ArmFolder, predictions_name, shared_folder
from vitlab.tasks.calibrate.start import Start
from vitlab.tasks.train.fitting import RESUME_NAME, Fitting
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy, evaluate
from vitlab.training.recipe import Recipe

HISTORY_NAME = "history.json"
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
        """Trains the arm, unless that is done. Its parent must be."""
        folder = self._folder(arm, None if arm == BASELINE else arm.parent, self._causes(arm))
        files = CHECKPOINT_NAME, HISTORY_NAME
        if (place := self._fetch(folder, *files)) is None:
            history = self._train(arm, folder.own)
            if self.job.is_main:
                folder.write(HISTORY_NAME, epochs=[row._asdict() for row in history])
                (folder.own / RESUME_NAME).unlink(missing_ok=True)
                folder.share(files)
            return history
        self.reused += [arm] * (place == "elsewhere")
        return [Epoch(**row) for row in folder.read(HISTORY_NAME, "epochs")[0]]

    def accuracy(self, arm: Arm) -> Accuracy:
        images, folder = self.start.verdict_images, self._folder(arm, arm)
        name = predictions_name(images)
        if self._fetch(folder, name):
            top1, top5, predictions = folder.read(name, "top1", "top5", "predictions")
            return Accuracy(len(images), top1, top5, torch.tensor(predictions), torch.tensor(images.labels))
        model = load_checkpoint(self.model_path(arm))
        trainer = make_trainer(self.job, self.fitting.devices, [ProgressBar("Evaluating", "batch")])
        found = evaluate(model.network, self.fitting.loader(model, images), trainer)
        if self.job.is_main:
            folder.write(name, top1=found.top1, top5=found.top5, predictions=found.predictions.tolist())
            folder.share([name])
        return found

    def masks(self, arm: Arm) -> Masks:
        """Those of the model `arm`, from its training images."""
        settings, images = self.settings.dim, self.start.splits.train
        folder = self._folder(arm, arm, settings.model_dump(exclude={"weight"}))
        if self._fetch(folder, MASKS_NAME):
            masks = load_masks(folder.own / MASKS_NAME)
        else:
            model, layer = load_checkpoint(self.model_path(arm)), settings.layer_within(self.depth)
            bar = ProgressBar("Relevance", "batch")
            found = class_relevance(
                model.network,
                self.fitting.loader(model, images),
                make_trainer(self.job, self.fitting.devices, [bar], inference_mode=False),
                classes=model.spec.num_classes,
                layers=[layer],
                settings=settings,
            )
            masks = masks_at(found, layer, settings)
            if self.job.is_main:
                save_masks(folder.own / MASKS_NAME, masks, images.classes)
                folder.share([MASKS_NAME])
        self._note_scarce_images(arm, masks)
        return masks

    def _train(self, arm: Arm, folder: Path) -> list[Epoch]:
        if arm == BASELINE and not self.settings.baseline.epochs:
            if self.job.is_main:
                save_checkpoint(folder / CHECKPOINT_NAME, self.start.classifier)
            return []
        model, objective = self._model_and_objective(arm)
        recipe, rates = self._recipe(arm), {"feedback.": self.settings.token.lr}
        if head_lr := self.settings.baseline.head_lr if arm == BASELINE else self.settings.head_lr:
            within = "backbone." * isinstance(model.network, TwoPass)
            heads = head_prefixes(without_feedback(model))
            rates |= {within + prefix: head_lr for prefix in heads}
        seed = int(stream(self.config.seed, "stage", len(arm.stages)).integers(2**32))
        data = self.fitting.data(model, self.start.splits, recipe, seed)
        module = CalibratorModule(model.network, recipe, data.batching.steps, objective, rates)
        module.log_prefix = f"{arm.name}/"
        log.info("Training %s for %s.", arm.title, counted(recipe.epochs * data.batching.steps, "step"))
        keys = ["calibration.baseline.lr or .head_lr" if arm == BASELINE else "recipe.lr"]
        keys += ["calibration.token.lr"] * isinstance(model.network, TwoPass)
        with located(arm.title):
            self.fitting.fit(model, module, data, folder, " or ".join(keys))
        return module.history

    def _model_and_objective(self, arm: Arm) -> tuple[Classifier, MaskedDistillation | FoldBack | None]:
        settings, seed, drop_path = self.settings, self.config.seed, self.config.recipe.drop_path
        model = self.start.classifier if arm == BASELINE else load_checkpoint(self.model_path(arm.parent))
        if model.drop_path != drop_path:
            model = through_feedback(model, partial(adapt, classes=None, seed=seed, drop_path=drop_path))
        if arm.stage == "token":
            token = settings.token
            spec = Feedback(token.layers_within(self.depth), token.channels, token.modes)
            model = with_feedback(model, spec, seed=seed)
        if isinstance(model.network, TwoPass):
            model.network.detach = settings.token.detach
        model = replace(model, spec=replace(model.spec, trained=True))
        if arm.stage == "fold_back":
            return without_feedback(model), FoldBack(model.network, **settings.fold_back.model_dump())
        if not arm.stage.startswith("dim"):
            return model, None
        masks = self.masks(arm.parent)
        kept = {"dim_random": shuffled(masks.masks, seed), "dim_unmasked": torch.ones_like(masks.masks)}
        return model, MaskedDistillation(kept.get(arm.stage, masks.masks), masks.layer, settings.dim.weight)

    def _recipe(self, arm: Arm) -> Recipe:
        baseline = self.settings.baseline
        own = {"epochs": baseline.epochs, "lr": baseline.lr} if arm == BASELINE else {}
        return self.config.recipe.model_copy(update=own)

    def _causes(self, arm: Arm) -> list[Any]:
        """What the arm's weights depend on, beside those that it starts from."""
        settings, model, fitting = self.settings, self.start.classifier, self.fitting
        stage = arm.stage.partition("_")[0]
        own = {"baseline": settings.baseline, "dim": settings.dim, "fold": settings.fold_back}.get(stage)
        has_feedback = "token" in arm.stages or model.spec.feedback is not None
        return [
            arm.stages,
            self._recipe(arm).model_dump(exclude={"name"}),
            own and own.model_dump(),
            has_feedback and settings.token.model_dump(),
            arm != BASELINE and settings.head_lr,
            [self.config.seed, fitting.devices.accelerator, fitting.processes, fitting.precision],
        ]

    def _folder(self, arm: Arm, source: Arm | None, *causes: Any) -> ArmFolder:
        """For what is made from the model `source`, or from the starting one."""
        own, store = self.job.path / ARMS / arm.name, self.settings.reuse
        if store is None or not self.job.is_main:
            return ArmFolder(own, None)
        model = self.start.classifier if source is None else self.model_path(source)
        return ArmFolder(own, shared_folder(store, arm.name, model, self.start.splits, causes))

    def _fetch(self, folder: ArmFolder, *names: str) -> str | None:
        """The first process answers for all, which also makes the others wait for its files."""
        return from_first_process(partial(folder.fetch, names), self.job, self.fitting.devices)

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
