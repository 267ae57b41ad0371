"""The command line: Hydra's entry point, dispatch and the exit status."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vitlab.config.command_line import check_flags, is_task_override, tidy_arguments
from vitlab.config.composition import ROOT_CONFIG, experiments, explain, plain_values, sweep_values
from vitlab.config.validation import parse_config
from vitlab.errors import VitlabError
from vitlab.runtime.console import set_up_console
from vitlab.runtime.distant_jobs import Outcomes, planning_before_submission
from vitlab.runtime.empty_folders import leaving_no_empty_folders
from vitlab.runtime.job import JobSpec
from vitlab.runtime.launcher import WORKER_FLAG, work
from vitlab.runtime.run_folder import RESULT_FILE
from vitlab.runtime.torchrun import torchrun_group
from vitlab.storage.locations import conf_dir
from vitlab.tasks.dispatch import run_process, start_job
from vitlab.tasks.sweep_summary import summarise_sweep

BAD_INPUT = 2
log = logging.getLogger(__name__)


class Command:
    """The jobs of one command line. A job of a sweep may fail without stopping the others."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.jobs: list[JobSpec] = []
        self.failures: list[tuple[JobSpec, VitlabError]] = []
        self.sweep_folder: Path | None = None
        self.sweep_configs: list[dict[str, Any]] | None = None
        self.refusal: Exception | None = None
        self.outcomes: Outcomes | None = None  # where a launcher runs the jobs elsewhere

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

        with leaving_no_empty_folders(), planning_before_submission(self._plan_submission):
            self._await(job)
        if self.refusal:
            raise self.refusal
        if self.sweep_folder:
            summarise_sweep(self.sweep_folder, self.jobs, [spec for spec, _ in self.failures])
        if self.failures:
            count = f"{len(self.failures)} of {len(self.jobs)} jobs failed, the first with: "
            raise VitlabError(count * bool(self.sweep_folder) + str(self.failures[0][1]))

    def _await(self, run_jobs: Callable[[], None]) -> None:
        """Where the jobs ran elsewhere, learn what became of them. A lost one must not cost the summary."""
        cause = "it ended without a result"
        try:
            run_jobs()
        except RuntimeError as error:
            if self.outcomes is None:
                raise
            cause = str(error).strip().partition("\n")[0]
            if not any(self.outcomes.read()):
                raise VitlabError(f"the launcher failed: {cause}") from error
        for spec, failure in self.outcomes.read() if self.outcomes else ():
            self.jobs.append(spec)
            if failure or not (Path(spec.folder) / RESULT_FILE).exists():
                self.failures.append((spec, failure or VitlabError(f"{cause}; see the launcher's logs")))

    def _job(self, composed: DictConfig, settings: Any) -> None:
        if torchrun_group():
            _check_for_torchrun(settings)
        folder = Path(settings.runtime.output_dir)
        overrides = list(map(str, OmegaConf.to_container(settings.overrides.task) or ()))  # as typed
        name = settings.runtime.choices.get("experiment") or composed.task.name
        sweep = None
        if settings.mode == RunMode.MULTIRUN:
            self._plan_sweep(settings)
            assert self.sweep_folder
            sweep = "/".join(self.sweep_folder.parts[-2:])
            name = " ".join([name, *(item for item in overrides if item not in self.arguments)])
            log.info("\nJob %s: %s", settings.job.num, name)
        spec = JobSpec(plain_values(composed), str(folder), name, overrides, sweep)
        if self.outcomes:
            _run_submitted(spec, self.outcomes, int(settings.job.num))
            return
        # Jobs that run one after another can share a forward pass.
        self.jobs.append(spec := replace(spec, sweep_configs=self.sweep_configs or []))
        try:
            start_job(spec)
        except VitlabError as error:
            self.failures.append((spec, error))
            if sweep:
                log.info("Failed: %s", error)

    def _plan_submission(self, settings: Any) -> None:
        self._plan_sweep(settings)
        assert self.sweep_folder
        self.outcomes = Outcomes(self.sweep_folder)
        self.outcomes.clear()

    def _plan_sweep(self, settings: Any) -> None:
        """Check every job's config before the first one runs."""
        if self.sweep_configs is None:
            self.sweep_folder = Path(settings.runtime.cwd, settings.sweep.dir).resolve()
            grid = [f"{key}={values}" for key, values in (settings.sweeper.get("params") or {}).items()]
            typed = [item for item in self.arguments if is_task_override(item)]
            self.sweep_configs = sweep_values(grid + typed)
            for values in self.sweep_configs:
                parse_config(values)


def _run_submitted(spec: JobSpec, outcomes: Outcomes, number: int) -> None:
    """In the process that a launcher started. After a requeue it finds its own folder, and continues."""
    set_up_console()
    outcomes.write(number, spec, None)
    try:
        start_job(spec)
    except (VitlabError, OSError) as error:
        outcomes.write(number, spec, error)
        log.info("Failed: %s", error)


def _check_for_torchrun(settings: Any) -> None:
    if settings.mode == RunMode.MULTIRUN:
        raise VitlabError("torchrun runs one job; for a sweep over nodes use hydra/launcher=submitit_slurm")
    if "${now:" in str(OmegaConf.to_container(settings.run)):
        raise VitlabError("under torchrun, give hydra.run.dir=FOLDER: one that every node can read")


def _list_experiments() -> None:
    descriptions = experiments()
    width = max(map(len, descriptions))
    print("Usage: python -m vitlab +experiment=NAME [key=value ...]    (--help lists the keys)\n")
    print("\n".join(f"  {name:<{width}}  {description}" for name, description in descriptions.items()))


def _exit_on_signal(number: int, frame: object) -> None:
    # Schedulers signal the whole process group, and PyTorch raises when it sees an image decoder die.
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    raise SystemExit(128 + number)


def _fail(message: str, status: int = BAD_INPUT) -> None:
    print(f"vitlab: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    arguments = sys.argv[1:]
    is_worker = arguments[:1] == [WORKER_FLAG]
    set_up_console(speaks=not (is_worker or torchrun_group()) or os.environ["RANK"] == "0")
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        if is_worker:
            work(Path(arguments[1]), run_process)
        elif arguments:
            arguments = tidy_arguments(arguments)
            check_flags(arguments)
            Command(arguments).run()
        else:
            _list_experiments()
    except VitlabError as error:
        _fail(str(error))
    except (HydraException, OmegaConfBaseException) as error:
        _fail(explain(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        if "signal: Terminated" in str(error) or isinstance(error.__context__, SystemExit):
            sys.exit(128 + signal.SIGTERM)  # a decoder's death was noticed before this process's own signal
        _fail(f"an image decoder died ({str(error).splitlines()[0].strip()}); lower trainer.workers", 1)
    except (KeyboardInterrupt, SystemExit) as error:
        # Lightning turns Ctrl-C into a silent exit with status 1.
        if not any(isinstance(cause, KeyboardInterrupt) for cause in (error, error.__context__)):
            raise
        _fail("interrupted; run again into the same folder (hydra.run.dir) to continue", 128 + signal.SIGINT)
