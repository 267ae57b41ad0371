"""Hydra's entry point: from a command line to a job or a sweep."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vitlab.config.command_line import is_task_override, tidy_arguments
from vitlab.config.composition import composed_job, sweep_jobs, written_keys
from vitlab.config.experiments import ROOT_CONFIG
from vitlab.config.hydra_errors import explain
from vitlab.errors import VitlabError, is_out_of_memory
from vitlab.runtime.console import set_up_console
from vitlab.runtime.dashboard import save_dashboard
from vitlab.runtime.empty_folders import leaving_no_empty_folders
from vitlab.runtime.job import JobSpec
from vitlab.runtime.launcher import WORKER_FLAG, work
from vitlab.runtime.submission_check import checking_before_submission
from vitlab.runtime.torchrun import torchrun_group
from vitlab.storage.locations import conf_dir
from vitlab.tasks.execution.dispatch import checked_config, run_process, start_job
from vitlab.tasks.execution.sweep import Sweep


class Command:
    """Hands what Hydra composes from one command line to a job or a sweep."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.sweep: Sweep | None = None
        self.refusal: Exception | None = None

    def run(self) -> None:
        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of printing them
        sys.argv = ["python -m vitlab", *self.arguments]

        @hydra.main(str(conf_dir()), ROOT_CONFIG, version_base="1.3")
        def job(composed: DictConfig) -> None:
            try:
                if not self.refusal:
                    self._job(composed, HydraConfig.get())
            except (VitlabError, HydraException, OmegaConfBaseException, OSError) as error:
                self.refusal = error  # raised from here, it would get a second line from Hydra
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self.refusal = error

        launcher_error = None
        with leaving_no_empty_folders(), checking_before_submission(self._plan_submission):
            try:
                job()
            except RuntimeError as error:
                if not (self.sweep and self.sweep.outcomes):
                    raise
                launcher_error = error
        if self.refusal:
            raise self.refusal
        if self.sweep:
            self.sweep.finish(launcher_error)

    def _job(self, composed: DictConfig, settings: Any) -> None:
        if torchrun_group():
            _check_for_torchrun(settings)
        folder = str(Path(settings.runtime.output_dir))
        values, overrides, file_keys = composed_job(composed, settings)
        name = settings.runtime.choices.get("experiment") or composed.task.name
        spec = JobSpec(
            values,
            folder,
            name,
            list(overrides),
            file_keys=list(file_keys),
            written_keys=written_keys(settings),
        )
        if settings.mode == RunMode.MULTIRUN:
            sweep = self._planned(settings)
            swept = (item.lstrip("+") for item in overrides if item not in self.arguments)
            sweep.run(replace(spec, name=" ".join([name, *swept]), sweep=sweep.group), int(settings.job.num))
        else:
            start_job(spec)

    def _plan_submission(self, settings: Any) -> None:
        self._planned(settings).expect_outcomes()

    def _planned(self, settings: Any) -> Sweep:
        """Return the sweep, after checking every job's config the first time."""
        if self.sweep is None:
            grid = [f"{key}={values}" for key, values in (settings.sweeper.get("params") or {}).items()]
            jobs = sweep_jobs(settings.job.config_name, [*grid, *filter(is_task_override, self.arguments)])
            for job in jobs:
                checked_config(job)
            configs = [job.values for job in jobs]
            self.sweep = Sweep(Path(settings.runtime.cwd, settings.sweep.dir).resolve(), configs)
        return self.sweep


def _check_for_torchrun(settings: Any) -> None:
    if settings.mode == RunMode.MULTIRUN:
        raise VitlabError("torchrun runs one job; for a sweep over nodes use hydra/launcher=submitit_slurm")
    if "${now:" in str(OmegaConf.to_container(settings.run)):
        raise VitlabError("under torchrun, give hydra.run.dir=FOLDER: one that every node can read")


def run_command(arguments: list[str]) -> None:
    """Do what a command line with arguments asks for. Hydra's errors become a `VitlabError`."""
    try:
        if arguments[0] == WORKER_FLAG:
            set_up_console(speaks=os.environ["RANK"] == "0")
            work(Path(arguments[1]), run_process)
        elif arguments[0] == "--dashboard":
            print(save_dashboard(" ".join(arguments[1:])))
        else:
            arguments = tidy_arguments(arguments)
            Command(arguments).run()
    except (HydraException, OmegaConfBaseException) as error:
        raise VitlabError(explain(error, arguments)) from error
