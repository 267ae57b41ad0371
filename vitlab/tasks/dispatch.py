"""Starts a job: checks its config and its folder, runs its task, and publishes the report."""

import logging
from importlib import import_module
from pathlib import Path

from vitlab.config.validation import parse_config
from vitlab.runtime.devices import process_count
from vitlab.runtime.job import Job, JobSpec
from vitlab.runtime.launcher import launch
from vitlab.runtime.run_folder import RunFolder
from vitlab.tasks.publishing import publish

ONE_PROCESS_TASKS = ("inspect", "export", "collapse", "predict")
log = logging.getLogger(__name__)


def start_job(spec: JobSpec) -> None:
    config = parse_config(spec.config)
    if result := RunFolder(Path(spec.folder), spec.config).finished_result():
        log.info("%s", "\n".join([*result["conclusions"], f"This run had already finished: {spec.folder}"]))
        return
    trainer, is_shared = config.trainer, config.task.name not in ONE_PROCESS_TASKS and not config.search.sheet
    if is_shared and (processes := process_count(trainer.accelerator, trainer.devices)) > 1:
        launch(spec, processes)
    else:
        run_process(spec, rank=0)


def run_process(spec: JobSpec, rank: int) -> None:
    """Each task module has `run(config, job) -> Report`. It is imported late, since most need torch."""
    config, job = parse_config(spec.config), Job(spec, rank)
    with job.running():
        report = import_module(f"vitlab.tasks.{config.task.name}").run(config, job)
        if job.is_main:
            publish(report, config, job)
