"""Fitting a module on a job's devices, with checkpoints to continue from."""

import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader
from tqdm import tqdm

from vitlab.calibration.diagnostics_module import each_image
from vitlab.calibration.diagnostics_samples import spread_order
from vitlab.config.schema import Config
from vitlab.data.batching import Batching
from vitlab.data.evaluation import eval_loader
from vitlab.data.held_out import Splits
from vitlab.data.imageset import ImageSet
from vitlab.data.memory_cache import with_memory_cache
from vitlab.data.module import OwnTrainingData, TrainingData
from vitlab.data.notes import counted
from vitlab.data.own import ModuleImages
from vitlab.errors import VitlabError, first_line
from vitlab.models.checkpoints import CHECKPOINT_NAME, save_checkpoint
from vitlab.models.classifier import Classifier
from vitlab.models.device_memory import halved, release_memory
from vitlab.models.gathering import gathered
from vitlab.models.model_spec import sides
from vitlab.runtime.callback_checks import TRAINING_VALUES, VALIDATION_VALUES, check_monitors, may_log_more
from vitlab.runtime.devices import Devices, choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer, run_steps
from vitlab.storage.steps import Steps
from vitlab.tasks.inputs.recipe import check_recipe_for_module
from vitlab.tasks.inputs.splits import note_assumed_normalisation
from vitlab.tasks.train.optimization import configured_optimization, head_of
from vitlab.training.classifier import ClassifierModule, DivergedError, Epoch
from vitlab.training.loading import training_data
from vitlab.training.pass_size import largest_pass
from vitlab.training.recipe import Recipe
from vitlab.training.resuming import RESUME_NAME, EpochCheckpoints, FitFiles, copied
from vitlab.training.temperature import fit_temperature

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
SMALL_IMAGE = 128  # pixels a side
TEMPERATURE_IMAGES = 10_000  # plenty for one number, and all their logits are held at once
log = logging.getLogger(__name__)


class EpochLines(Checkpoint):
    """One line for each epoch. As a `Checkpoint` it runs after the module has completed its history."""

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, ClassifierModule)
        row = module.history[-1]
        validation = "" if row.val_top1 is None else f", validation top-1 {row.val_top1:.2f}%"
        with tqdm.external_write_mode(sys.stdout):
            log.info("Epoch %s of %s: loss %.4f%s", row.epoch, module.recipe.epochs, row.loss, validation)


class Fitting:
    """A job's devices and trainer settings, for as many fits as it has."""

    def __init__(self, config: Config, job: Job) -> None:
        self.config, self.job = config, job
        self.devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
        self.processes, self.device = self.devices.processes, self.devices.of_process(job.rank)
        self.steps = run_steps(job, self.devices)
        self.workers = self.devices.data_workers(config.trainer.workers)
        self.precision = _precision(config.trainer.precision, self.devices)
        self.optimization = configured_optimization(config, job)
        self._cached = cache(with_memory_cache)  # so that a picture is decoded once for all the fits

    def data(self, classifier: Classifier, splits: Splits, recipe: Recipe, seed: int) -> TrainingData:
        steps = classifier.spec.preprocessing
        train, val = self._cached(splits.train), splits.val and self._cached(splits.val)
        data = training_data(
            train,
            val,
            recipe,
            steps,
            seed=seed,
            processes=self.processes,
            workers=self.workers,
            device=self.device,
        )
        _check_batch_norm(classifier, data.batching)
        self._check_monitors(classifier, validates=val is not None)
        if isinstance(train, ModuleImages):
            check_recipe_for_module(recipe, data.batching, self.job)
            note_assumed_normalisation(train, steps, self.job)
        return data

    def _check_monitors(self, classifier: Classifier, validates: bool) -> None:
        """Refuse a callback or scheduler that monitors a value which this fit will not log."""
        if may_log_more(callbacks := self.job.lightning.callbacks()):
            return
        logged = [*(VALIDATION_VALUES if validates else ()), *TRAINING_VALUES]
        if validates and classifier.spec.class_count <= 5:
            logged.remove("val_top5")
        check_monitors(callbacks, logged)
        if (monitor := self.optimization.monitor) and monitor not in logged:
            raise VitlabError(
                f"scheduler.monitor={monitor} is not logged; valid choices: {', '.join(logged)}"
            )

    def loader(self, classifier: Classifier, images: ImageSet) -> DataLoader[Any]:
        """Return a loader that gives each image once, without augmentation."""
        steps, batch_size = asdict(classifier.spec.preprocessing), self.config.recipe.device_batch_size
        return eval_loader(
            self._cached(images), **steps, batch_size=batch_size, workers=self.workers, device=self.device
        )

    def keep(self, recipe: Recipe) -> str:
        """Return which epoch is kept. Early stopping runs past the best one, so its default is `best`."""
        callbacks = self.job.lightning.callbacks().values()
        stops_early = any(isinstance(callback, EarlyStopping) for callback in callbacks)
        return "best" if stops_early and "recipe.keep" not in self.job.spec.stated_keys else recipe.keep

    def fit(
        self,
        classifier: Classifier,
        module: ClassifierModule,
        data: TrainingData,
        steps: Steps,
        rate_keys: str = "recipe.lr",
    ) -> Epoch:
        """Return the epoch whose weights `classifier.network` ends with. `module` trains that network.

        The model and Lightning's checkpoint are saved among `steps`, and training continues from there.
        Where the device's memory is short, `data` gets smaller passes that add up to the same steps.
        """
        module.optimization, warm_up = self.optimization, module.recipe.warmup_epochs
        if module.recipe.tune != "all":
            module.restrict(head_of(classifier), self.config.seed)
        if warm_up and not self.optimization.warms_up:
            self.job.note("This scheduler runs as it is, without the recipe's warm-up.")
        elif warm_up >= module.recipe.epochs:
            self.job.note(
                f"Warning: training ends within its warm-up (recipe.warmup_epochs={warm_up:g}), "
                "so the peak rate is never reached."
            )
        if self.config.trainer.compile:
            module.compile_loss()
        initial = None
        if self.device.type == "cuda":
            initial = copied(module.state_dict())
            self._limit_passes(classifier, data, self._largest_pass(classifier, module, data.batching))
        while True:
            try:
                return self._fit_once(classifier, module, data, steps, rate_keys)
            except torch.OutOfMemoryError as error:
                size = data.batching.largest_pass
                if initial is None or size == 1 or self.processes > 1:  # the others could not be told
                    raise _out_of_memory(classifier, size, isinstance(data, OwnTrainingData)) from error
            module.start_again()
            module.load_state_dict(initial)  # a checkpoint, if there is one, replaces them
            release_memory()
            self._limit_passes(classifier, data, halved(size))

    def _largest_pass(self, classifier: Classifier, module: ClassifierModule, batching: Batching) -> int:
        """Return the most images that every process has memory for in one pass."""
        trainer = make_trainer(self.job, self.devices, precision=self.precision)
        trainer.strategy.setup_environment()
        shape, precision = (
            classifier.spec.preprocessing.input_shape,
            trainer.precision_plugin.forward_context(),
        )
        try:
            size = largest_pass(module, shape, batching.largest_pass, self.device, precision)
        except torch.OutOfMemoryError as error:
            raise _out_of_memory(classifier, 1) from error
        return min(gathered(size, trainer))

    def _limit_passes(self, classifier: Classifier, data: TrainingData, size: int) -> None:
        if size >= data.batching.largest_pass:
            return
        data.batching = replace(data.batching, device_batch_size=size)
        if _starves_batch_norm(classifier, data.batching):
            raise _out_of_memory(classifier, 1)
        self.job.note(
            f"To fit the device's memory, a pass of {classifier.spec.title} takes at most "
            f"{counted(size, 'image')}. Gradients accumulate to the same batch."
        )

    def _fit_once(
        self,
        classifier: Classifier,
        module: ClassifierModule,
        data: TrainingData,
        steps: Steps,
        rate_keys: str,
    ) -> Epoch:
        options: dict[str, Any] = {"precision": self.precision}
        if self.processes > 1 and classifier.spec.is_supernet:
            options["strategy"] = "ddp_find_unused_parameters_true"
        model_path, resume_path = steps.path(CHECKPOINT_NAME), steps.path(RESUME_NAME)
        checkpoints = EpochCheckpoints(
            resume_path, partial(save_checkpoint, model_path, classifier), self.keep(module.recipe)
        )
        trainer = make_trainer(
            self.job,
            self.devices,
            [ProgressBar("Training", "step"), EpochLines(), checkpoints],
            max_epochs=module.recipe.epochs,
            accumulate_grad_batches=data.batching.accumulation,
            num_sanity_val_steps=0,
            default_root_dir=steps.folder,
            limit_val_batches=0 if data.validation is None else None,
            **options,
        )
        trainer.strategy.checkpoint_io = FitFiles(resume_path, classifier.spec)
        resumed = resume_path if steps.has(RESUME_NAME) else None
        try:
            with self._attention_kernel(classifier):
                trainer.fit(module, datamodule=data, ckpt_path=resumed)
        except DivergedError as error:
            kept = f"{model_path} holds epoch {checkpoints.kept_epoch}"
            longer = "" if self.config.task.name == "tailor" else ", more recipe.warmup_epochs"
            raise VitlabError(
                f"{error}; {kept if module.history else 'no epoch had finished'}; "
                f"in a new folder, try a lower {rate_keys}{longer} or trainer.precision=32-true"
            ) from error
        except torch.OutOfMemoryError:
            raise  # it is a RuntimeError too
        except (RuntimeError, MisconfigurationException) as error:
            if module.history:  # only now is it known what the user's own callbacks log
                check_monitors(self.job.lightning.callbacks(), list(trainer.callback_metrics))
            if not self.config.trainer.compile:
                raise
            raise VitlabError(
                f"training with trainer.compile=true failed ({first_line(error)}); compiling needs a C++ "
                "compiler, or Triton on a GPU; run without it in a new folder"
            ) from error
        return module.history[checkpoints.kept_epoch - 1]

    def logits(self, classifier: Classifier, images: ImageSet) -> dict[str, torch.Tensor]:
        """Return the `logits` and `labels` of the images, in their order."""
        return each_image(
            classifier.network,
            lambda batch, labels, _: {"logits": classifier.network(batch), "labels": labels},
            self.loader(classifier, images),
            make_trainer(self.job, self.devices),
        )

    def with_temperature(
        self, classifier: Classifier, val: ImageSet | None, steps: Steps, known: Any = None
    ) -> Classifier:
        """Return the trained model with a temperature fitted on `val`, and save it among `steps`.

        `known` is what `logits` gave for `val`, if the caller has that.
        """
        if val is None:
            self.job.note("Without validation images no temperature is fitted, so confidences are unscaled.")
            return classifier
        if len(val) > TEMPERATURE_IMAGES:
            val = val.subset(spread_order(val.labels, 0)[:TEMPERATURE_IMAGES])
        found = known or self.logits(classifier, val)
        fitted = replace(classifier, spec=replace(classifier.spec, temperature=fit_temperature(**found)))
        steps.from_first(partial(save_checkpoint, steps.path(CHECKPOINT_NAME), fitted))
        return fitted

    def _attention_kernel(self, classifier: Classifier) -> AbstractContextManager[Any]:
        """Return a context that selects the faster attention kernel.

        On a CPU, fused attention's backward pass in bfloat16 is several times slower for few tokens.
        """
        is_cpu_bf16 = self.devices.accelerator == "cpu" and self.precision == "bf16-mixed"
        is_small = max(sides(classifier.spec.preprocessing.img_size)) <= SMALL_IMAGE
        return sdpa_kernel(SDPBackend.MATH) if is_cpu_bf16 and is_small else nullcontext()


def _precision(wanted: str, devices: Devices) -> str:
    if wanted != "auto":
        return wanted
    if devices.accelerator == "cpu":
        return "32-true"
    return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"


def _out_of_memory(classifier: Classifier, size: int, is_own_data: bool = False) -> VitlabError:
    if size == 1:
        return VitlabError(
            f"the device has too little free memory to train {classifier.spec.title}, even in the smallest "
            "passes; free some and run again into the same folder, or choose a smaller model or image size"
        )
    remedy = (
        f"give the data module batches of {halved(size)}, in a new folder"
        if is_own_data
        else f"go on there with recipe.device_batch_size={halved(size)}"
    )
    return VitlabError(
        f"a pass of {size} images does not fit the device's memory; free some and run again into the same "
        f"folder, or {remedy}"
    )


def _starves_batch_norm(classifier: Classifier, batching: Batching) -> bool:
    layers = classifier.network.modules()
    return batching.smallest_pass == 1 and any(isinstance(layer, _BATCH_NORMS) for layer in layers)


def _check_batch_norm(classifier: Classifier, batching: Batching) -> None:
    if _starves_batch_norm(classifier, batching):
        raise VitlabError(
            f"{classifier.spec.title} has batch normalisation, but a process would get one image at a time; "
            "raise recipe.batch_size or recipe.device_batch_size"
        )
