"""A Lightning Trainer that is wired to a job and prints nothing of its own."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.loggers import CSVLogger, Logger
from tqdm import tqdm

from vitlab.runtime.devices import Devices
from vitlab.runtime.job import Job
from vitlab.runtime.torchrun import torchrun_group

Value = TypeVar("Value")


class ProgressBar(Callback):
    """Follows a module's `progress`: how many units are done, and how many there are."""

    def __init__(self, description: str, unit: str) -> None:
        self.description, self.unit = description, unit
        self._bar: Any = None

    def _show(self, trainer: Trainer, module: LightningModule, *_: Any, **__: Any) -> None:
        done, total = getattr(module, "progress")  # noqa: B009 (nn.Module types its attributes as tensors)
        if not trainer.is_global_zero or not total:
            return
        if self._bar is None:
            pause = 0.1 if sys.stdout.isatty() else 10  # a log file needs few updates
            style = {"desc": self.description, "unit": self.unit, "file": sys.stdout, "mininterval": pause}
            self._bar = tqdm(total=total, initial=done, **style)
        self._bar.update(done - self._bar.n)

    def _close(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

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
        """The run has had the whole config since it began."""


def make_trainer(job: Job, devices: Devices, callbacks: Sequence[Callback] = (), **options: Any) -> Trainer:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    is_csv = job.spec.config["logger"]["name"] == "csv" and "max_epochs" in options  # only a fit has curves
    defaults: dict[str, Any] = {
        "accelerator": devices.accelerator,
        "devices": devices.indices if devices.accelerator == "cuda" else len(devices.indices),
        "strategy": "ddp" if devices.processes > 1 else "auto",
        "num_nodes": devices.nodes,
        # Named, or inside a SLURM allocation Lightning would take the processes and requeueing over.
        "plugins": [
            TorchElasticEnvironment()
            if devices.processes > 1 and torchrun_group()
            else LightningEnvironment()
        ],
        "logger": CSVLogger(job.path, name="logs") if is_csv else JobLogger(job),
        "default_root_dir": job.path,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(callbacks=list(callbacks), **defaults | options)


def from_first_process(compute: Callable[[], Value], job: Job, devices: Devices) -> Value:
    """What `compute` gives in the first process. The others wait for it."""
    if devices.processes == 1:
        return compute()
    strategy = make_trainer(job, devices).strategy
    strategy.setup_environment()
    value: Any = compute() if job.is_main else None
    return strategy.broadcast(value)
