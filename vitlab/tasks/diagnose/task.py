"""The diagnose task: what a ViT's tokens and dimensions do, before and after a calibration."""

import logging
from collections.abc import Mapping
from dataclasses import asdict

from vitlab.config.schema import Config
from vitlab.data.notes import counted, listed
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.tasks.diagnose.accuracy import accuracy_part
from vitlab.tasks.diagnose.foreground import foreground_part
from vitlab.tasks.diagnose.oracle import oracle_part
from vitlab.tasks.diagnose.passes import Findings, Passes
from vitlab.tasks.diagnose.relevance import relevance_part
from vitlab.tasks.diagnose.similarity import similarity_part
from vitlab.tasks.diagnose.start import ALONE, Plan, diagnosis_plan

_PARTS = (accuracy_part, oracle_part, relevance_part, similarity_part, foreground_part)
log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    plan = diagnosis_plan(config, job)
    title = [*plan.models.values()][-1].spec.title
    job.begin()
    log.info("Diagnosing %s on %s.", title, plan.in_words(len(plan.judged)))
    findings = {role: Passes(plan, role, job, devices).findings() for role in plan.models}
    _note_gaps(plan, findings, job)
    parts = [part(plan, findings) for part in _PARTS if job.is_main]  # only the first process publishes
    return Report(
        f"Diagnosis of {title}",
        {name: value for part in parts for name, value in part.metrics.items()},
        tables=[table for part in parts for table in part.tables],
        conclusions=[line for part in parts for line in part.conclusions],
        csv_files={name: table for part in parts for name, table in part.csv_files.items()},
        pictures={name: picture for part in parts for name, picture in part.pictures.items()},
        details={
            "models": {role: model.spec.title for role, model in plan.models.items()},
            "swept": plan.swept,
            "layers": list(plan.layers),
            "dataset": asdict(plan.config.dataset),
            "seed": plan.config.seed,
            "masks": plan.config.calibration.dim.model_dump(exclude={"weight"}),
            "split": plan.split,
            "synthetic": plan.whole.synthetic,
            **{name: value for part in parts for name, value in part.details.items()},
        },
    )


def _note_gaps(plan: Plan, findings: Mapping[str, Findings], job: Job) -> None:
    for role, found in findings.items():
        model, counts = "the model" + f" {role}" * (role != ALONE), found.classes.images
        if (counts > 0).any():
            job.note(
                f"Relevance of {model}: a median of {int(counts[counts > 0].median())} rightly predicted "
                f"images a class, out of {counted(len(plan.train), 'training image')}."
            )
        if empty := [plan.train.classes[label] for label in (counts == 0).nonzero()[:, 0].tolist()]:
            job.note(
                f"Warning: {model} has no rightly predicted training image of {counted(len(empty), 'class')} "
                f"({listed(empty)}); they have no mean relevance, and their masks keep all dimensions."
            )
        if found.judged and (failed := int((found.judged["prediction"] < 0).sum())):
            job.note(f"Warning: {model} has logits that are not finite for {counted(failed, 'image')}.")
