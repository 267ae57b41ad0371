"""Starts a job: checks its config and its folder, runs its task, and publishes the report."""

import gc
import logging
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from vitlab.config.validation import parse_config
from vitlab.errors import VitlabError
from vitlab.runtime.devices import process_count
from vitlab.runtime.job import Job, JobSpec
from vitlab.runtime.launcher import launch
from vitlab.runtime.run_folder import RESULT_FILE, RunFolder
from vitlab.runtime.torchrun import torchrun_group
from vitlab.tasks.publishing import publish

ONE_PROCESS_TASKS = ("inspect", "export", "collapse", "predict")
log = logging.getLogger(__name__)


def start_job(spec: JobSpec) -> None:
    config, folder = parse_config(spec.config), RunFolder(Path(spec.folder), spec.config)
    trainer, group = config.trainer, torchrun_group()
    is_shared = config.task.name not in ONE_PROCESS_TASKS and not config.search.sheet
    if group and not is_shared:
        raise VitlabError(f"this {config.task.name} task runs in one process; start it without torchrun")
    if group and group.rank:  # the first process judges the folder, and may be writing to it by now
        if not (folder.path / RESULT_FILE).exists():
            run_process(spec, group.rank)
    elif result := folder.finished_result():
        log.info("%s", "\n".join([*result["conclusions"], f"This run had already finished: {spec.folder}"]))
    elif is_shared and not group and (processes := process_count(trainer.accelerator, trainer.devices)) > 1:
        launch(spec, processes)
    else:
        run_process(spec, rank=0)


def run_process(spec: JobSpec, rank: int) -> None:
    """Each task module has `run(config, job) -> Report`."""
    config, job = parse_config(spec.config), Job(spec, rank)
    if group := torchrun_group():  # the config does not say how many, and training depends on it
        job.record_input("number of processes", str(group.processes))
    with job.running():
        report = _task_module(config.task.name).run(config, job)
        if job.is_main:
            publish(report, config, job)


def _task_module(name: str) -> ModuleType:
    """Imported late, since most need torch."""
    is_first = "torch" not in sys.modules
    gc.disable()  # the libraries' objects last, and the collector would walk them again and again
    try:
        return import_module(f"vitlab.tasks.{name}")
    finally:
        if is_first:  # later, an earlier job's garbage would be kept for good
            gc.freeze()
        gc.enable()
