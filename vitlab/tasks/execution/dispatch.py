"""Starts a job: checks its config and its folder, runs its task, and publishes the report."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vitlab.config.continuing import Difference, Settings, continued_values, differences
from vitlab.config.schema import Config
from vitlab.config.tasks import TASKS, check_keys_are_read
from vitlab.config.validation import parse_config
from vitlab.errors import VitlabError
from vitlab.runtime.allocator import keep_freed_memory
from vitlab.runtime.devices import Devices, process_count
from vitlab.runtime.importing import import_large
from vitlab.runtime.job import AlreadyFinished, Job, JobSpec
from vitlab.runtime.launcher import launch
from vitlab.runtime.run_folder import ELSEWHERE, RESULT_FILE, RunFolder
from vitlab.runtime.torchrun import torchrun_group
from vitlab.tasks.execution.lightning_options import ConfiguredOptions, record_callbacks
from vitlab.tasks.execution.publishing import publish

log = logging.getLogger(__name__)


def checked_config(settings: Settings) -> Config:
    """Return the config, unless it is invalid or the user set a key that its task does not read."""
    config = parse_config(settings.values)
    check_keys_are_read(config.task.name, settings.set_keys)
    return config


def start_job(spec: JobSpec) -> None:
    config, folder = checked_config(_settings(spec)), RunFolder(Path(spec.folder), spec.config)
    if record := folder.record():
        spec, config = _as_it_began(spec, record)
    trainer, group = config.trainer, torchrun_group()
    is_shared = not TASKS[config.task.name].one_process and not config.search.sheet
    if group and not is_shared:
        raise VitlabError(f"this {config.task.name} task runs in one process; start it without torchrun")
    if group and group.rank:  # the first process checks the folder, and may be writing to it by now
        if not (folder.path / RESULT_FILE).exists():
            run_process(spec, group.rank)
    elif result := folder.finished_result():
        try:
            run_process(spec, rank=0, result=result)
        except AlreadyFinished:
            log.info(
                "%s", "\n".join([*result["conclusions"], f"This run had already finished: {spec.folder}"])
            )
    elif is_shared and not group and (processes := process_count(trainer.accelerator, trainer.devices)) > 1:
        launch(spec, processes)
    else:
        run_process(spec, rank=0)


def run_process(spec: JobSpec, rank: int, result: dict[str, Any] | None = None) -> None:
    """Call the task module's `run(config, job) -> Report`. With a `result`, it runs only to `job.begin`."""
    keep_freed_memory()
    config = parse_config(spec.config)
    job = Job(spec, rank, ConfiguredOptions(config), partial(_refuse_any_difference, spec), result)
    if group := torchrun_group():  # the config does not say how many, and training depends on it
        job.record_input("number of processes", str(group.processes))
    with job.running():
        task = import_large(f"vitlab.tasks.{TASKS[config.task.name].module}")
        record_callbacks(job)
        report = task.run(config, job)
        job.say_device(Devices("cpu", [0]).describe())  # a task that made no Trainer
        if job.is_main:
            publish(report, config, job)


def _settings(spec: JobSpec) -> Settings:
    return Settings(spec.config, spec.overrides, spec.file_keys)


def _stored_settings(record: dict[str, Any]) -> Settings:
    return Settings(record["config"], record.get("overrides", ()), record.get("file_keys", ()))


def _as_it_began(spec: JobSpec, record: dict[str, Any]) -> tuple[JobSpec, Config]:
    """Return the job with its stored values where only bundled defaults have changed since."""
    stored, today = _stored_settings(record), _settings(spec)
    changed = list(differences(stored, today))
    for difference in changed:
        if difference.is_the_users:
            raise _another_run(spec, difference)
    spec = replace(spec, config=continued_values(stored, today))
    try:
        config = parse_config(spec.config)
    except VitlabError as error:
        raise VitlabError(
            f"{spec.folder}: holds a run with settings that this release refuses ({error}); {ELSEWHERE}"
        ) from error
    if kept := [str(difference) for difference in changed if difference.was_stored]:
        log.info("Defaults have changed since this run began. It keeps its own: %s.", "; ".join(kept))
    return spec, config


def _refuse_any_difference(spec: JobSpec, record: dict[str, Any]) -> None:
    for difference in differences(_stored_settings(record), _settings(spec)):
        raise _another_run(spec, difference)


def _another_run(spec: JobSpec, difference: Difference) -> VitlabError:
    return VitlabError(f"{spec.folder}: holds a run with a different config ({difference}); {ELSEWHERE}")
