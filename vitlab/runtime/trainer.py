"""A Lightning Trainer that is wired to a job and prints nothing of its own."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from vitlab.errors import VitlabError, first_line
from vitlab.runtime.devices import Devices
from vitlab.runtime.job import Job
from vitlab.runtime.progress import Progress
from vitlab.runtime.torchrun import torchrun_group
from vitlab.storage.steps import Steps

# What these print, the user has asked for.
_REQUESTED_OUTPUT = ("lightning.pytorch.profilers.profiler", "lightning.pytorch.callbacks.model_summary")


class ProgressBar(Callback):
    """Follows a module's `progress`: how many units are done, and how many there are."""

    def __init__(self, description: str, unit: str) -> None:
        self._bar = Progress(description, unit)

    def _show(self, trainer: Trainer, module: LightningModule, *_: Any, **__: Any) -> None:
        if trainer.is_global_zero:
            self._bar.show(*getattr(module, "progress"))  # noqa: B009 (nn.Module types it as a tensor)

    def _close(self, *_: Any, **__: Any) -> None:
        self._bar.close()

    on_predict_batch_start = on_predict_batch_end = _show  # type: ignore[assignment]
    on_train_batch_start = on_train_batch_end = _show  # type: ignore[assignment]
    on_test_batch_end = _show  # type: ignore[assignment]
    on_predict_end = on_train_end = on_test_end = on_exception = _close


class JobLogger(Logger):
    """Passes what a module logs to the job's W&B run."""

    name, version = "vitlab", 0

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._job.log_metrics(metrics)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: the W&B run has had the whole config since it began."""


class EarlyEndNote(Callback):
    """Says in the report that a callback or a time limit cut training short."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.should_stop and trainer.global_step < (planned := trainer.estimated_stepping_batches):
            self._job.note(f"Training was stopped early, after {trainer.global_step:,} of {planned:,} steps.")


def make_trainer(job: Job, devices: Devices, callbacks: Sequence[Callback] = (), **options: Any) -> Trainer:
    """Return a Trainer with the task's `callbacks` and `options`, and with those that the user gave.

    One that fits has `max_epochs` among its options, and only that one gets the user's callbacks and logger.
    """
    _route_lightning_messages()
    job.say_device(devices.describe())
    fits = "max_epochs" in options
    trains = options.pop("trains", fits and job.spec.config["task"]["name"] != "search")
    given = job.lightning.arguments(trains)
    strategy = given.pop("strategy", "auto")
    if "enable_progress_bar" in given:  # Lightning's own, or none
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    if fits:
        validates = trains and options.get("limit_val_batches") != 0
        folder = Path(options.get("default_root_dir", job.path))
        callbacks = [
            *_user_callbacks(job, validates, folder),
            *callbacks,
        ]  # ours then save their latest state
    if trains:
        callbacks = [*callbacks, EarlyEndNote(job)]
    if devices.processes == 1:
        strategy = "auto"
    elif strategy == "auto":
        strategy = "ddp"
    defaults: dict[str, Any] = {
        "accelerator": devices.accelerator,
        "devices": devices.indices if devices.accelerator == "cuda" else len(devices.indices),
        "strategy": strategy,
        "num_nodes": devices.nodes,
        # Named, or inside a SLURM allocation Lightning would take the processes and requeueing over.
        "plugins": [
            TorchElasticEnvironment()
            if devices.processes > 1 and torchrun_group()
            else LightningEnvironment()
        ],
        "logger": _fit_logger(job) if fits else JobLogger(job),
        "default_root_dir": job.path,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    try:
        return Trainer(callbacks=list(callbacks), **defaults | options | given)
    except (MisconfigurationException, ValueError) as error:
        raise VitlabError(
            f"Lightning refuses the trainer's keys or callbacks: {first_line(error)}"
        ) from error


def _fit_logger(job: Job) -> Logger:
    if job.logger is not None:
        return job.logger
    return CSVLogger(job.path, name="logs") if job.spec.config["logger"]["name"] == "csv" else JobLogger(job)


def _user_callbacks(job: Job, validates: bool, folder: Path) -> list[Callback]:
    callbacks = job.lightning.callbacks()
    for name, callback in callbacks.items():
        if not validates and (monitor := str(getattr(callback, "monitor", ""))).startswith("val_"):
            raise VitlabError(
                f"callbacks.{name} monitors {monitor}, but this run validates no network; leave it out, "
                "or train with validation images"
            )
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str(folder.resolve() / "checkpoints")  # Lightning would ask the logger
    return list(callbacks.values())


def _route_lightning_messages() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for logger in map(logging.getLogger, _REQUESTED_OUTPUT):
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = list(logging.getLogger("vitlab").handlers), False


def run_steps(job: Job, devices: Devices) -> Steps:
    """Return the saved steps in the job's folder, for a job that runs on `devices`."""
    if devices.processes == 1 or job.result is not None:  # one process alone checks a finished run
        return Steps(job.path)

    def broadcast(value: Any) -> Any:
        strategy = make_trainer(job, devices).strategy
        strategy.setup_environment()
        return strategy.broadcast(value)

    return Steps(job.path, job.is_main, broadcast)
