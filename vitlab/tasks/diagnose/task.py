"""The diagnose task: what a ViT's tokens and dimensions do, before and after a calibration."""

import logging
from dataclasses import asdict

from vitlab.config.schema import Config
from vitlab.reports.diagnose.report import diagnosis_notes, diagnosis_report
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.tasks.diagnose.passes import Passes
from vitlab.tasks.diagnose.start import diagnosis_plan

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    config, plan = diagnosis_plan(config, job)
    job.begin()
    log.info("Diagnosing %s on %s.", plan.title, plan.in_words(len(plan.sample)))
    findings = {role: Passes(plan, role, config, job, devices).findings() for role in plan.models}
    job.note(*diagnosis_notes(plan, findings))
    return diagnosis_report(plan, findings, asdict(config.dataset)) if job.is_main else Report("", {})
