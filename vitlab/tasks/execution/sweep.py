"""The jobs of a sweep, here or under a launcher. One may fail without stopping the others."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError, first_line
from vitlab.reports.seeds import seed_tables
from vitlab.reports.sweep import SweepJob, sweep_tables
from vitlab.reports.tables import as_text, write_csv
from vitlab.runtime.console import set_up_console
from vitlab.runtime.job import JobSpec
from vitlab.runtime.outcomes import Outcomes
from vitlab.runtime.run_folder import RESULT_FILE, read_record
from vitlab.tasks.execution.dispatch import start_job

_JOB_FAILURES = VitlabError, OSError
log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, folder: Path, configs: list[dict[str, Any]]) -> None:
        """`configs` are those of all its jobs."""
        self.folder, self.configs = folder, configs
        self.group = "/".join(folder.parts[-2:])
        self.jobs: list[JobSpec] = []
        self.failures: list[tuple[JobSpec, Exception]] = []
        self.outcomes: Outcomes | None = None  # where a launcher runs the jobs elsewhere

    def expect_outcomes(self) -> None:
        self.outcomes = Outcomes(self.folder)
        self.outcomes.clear()

    def run(self, spec: JobSpec, number: int) -> None:
        log.info("\nJob %s: %s", number, spec.name)
        if self.outcomes:
            _run_submitted(spec, self.outcomes, number)
            return
        # Jobs that run one after another can share a forward pass.
        self.jobs.append(spec := replace(spec, sweep_configs=self.configs))
        try:
            start_job(spec)
        except _JOB_FAILURES as error:
            self.failures.append((spec, error))
            log.info("Failed: %s", error)
        except (RuntimeError, MemoryError) as error:  # no fault of the input, so it ends the sweep
            self.failures.append((spec, error))
            self._summarise()
            raise

    def finish(self, launcher_error: RuntimeError | None) -> None:
        """Summarise, and raise if a job failed. A job that was lost elsewhere must not cost the summary."""
        if self.outcomes:
            self._collect(self.outcomes, launcher_error)
        self._summarise()
        if launcher_error and len(self.jobs) < len(self.configs):
            raise VitlabError(
                f"only {len(self.jobs)} of {len(self.configs)} jobs had started when the launcher failed "
                f"({first_line(launcher_error)}); repeat the command once none is queued or running"
            )
        if self.failures:
            count = f"{len(self.failures)} of {len(self.jobs)} jobs failed"
            raise VitlabError(f"{count}, the first with: {self.failures[0][1]}")

    def _summarise(self) -> None:
        failed, jobs = [spec for spec, _ in self.failures], []
        if len(failed) == len(self.jobs):
            return
        for spec in self.jobs:
            result = None if spec in failed else read_record(Path(spec.folder) / RESULT_FILE)
            metrics = result["metrics"] if result else None
            jobs.append(SweepJob(Path(spec.folder).name, spec.overrides, metrics, spec in failed))
        whole, headline = sweep_tables(jobs)
        write_csv(path := self.folder / "summary.csv", whole)
        log.info("\n%s\n\nSummary: %s", as_text(headline), path)
        if means := seed_tables(jobs):
            write_csv(path := self.folder / "seeds.csv", means[0])
            log.info("\n%s\n\nMeans: %s", as_text(means[1]), path)

    def _collect(self, outcomes: Outcomes, error: RuntimeError | None) -> None:
        cause = first_line(error) if error else "it ended without a result"
        if error and not any(outcomes.read()):
            raise VitlabError(f"the launcher failed: {cause}") from error
        for spec, failure in outcomes.read():
            self.jobs.append(spec)
            may_wait = not error and spec.config["search"].get("sheet")  # for the user's accuracies
            if failure or not (may_wait or (Path(spec.folder) / RESULT_FILE).exists()):
                self.failures.append((spec, failure or VitlabError(f"{cause}; see the launcher's logs")))


def _run_submitted(spec: JobSpec, outcomes: Outcomes, number: int) -> None:
    """Run a job in the process that a launcher started.

    After a requeue it finds its own folder, and continues.
    """
    set_up_console()
    outcomes.write(number, spec, None)
    try:
        start_job(spec)
    except _JOB_FAILURES as error:
        outcomes.write(number, spec, error)
        log.info("Failed: %s", error)
