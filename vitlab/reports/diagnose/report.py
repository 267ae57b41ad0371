"""The whole report of a diagnosis."""

from collections.abc import Iterator, Mapping
from typing import Any

from vitlab.calibration.diagnosis import ALONE, Findings, Plan
from vitlab.data.notes import counted, listed
from vitlab.reports.diagnose.accuracy import accuracy_part
from vitlab.reports.diagnose.foreground import foreground_part
from vitlab.reports.diagnose.oracle import oracle_part
from vitlab.reports.diagnose.relevance import relevance_part
from vitlab.reports.diagnose.similarity import similarity_part
from vitlab.reports.report import Report

_PARTS = (accuracy_part, oracle_part, relevance_part, similarity_part, foreground_part)


def diagnosis_report(plan: Plan, findings: Mapping[str, Findings], dataset: Mapping[str, Any]) -> Report:
    """Return the report of a diagnosis. `findings` are by role, and `dataset` is the data set's settings."""
    parts = [part(plan, findings) for part in _PARTS]
    return Report(
        f"Diagnosis of {plan.title}",
        {name: value for part in parts for name, value in part.metrics.items()},
        tables=[table for part in parts for table in part.tables],
        conclusions=[line for part in parts for line in part.conclusions],
        csv_files={name: table for part in parts for name, table in part.csv_files.items()},
        pictures={name: picture for part in parts for name, picture in part.pictures.items()},
        details={
            "models": {role: model.spec.title for role, model in plan.models.items()},
            "swept": plan.swept,
            "layers": list(plan.layers),
            "dataset": dataset,
            "seed": plan.seed,
            "masks": plan.dim.model_dump(exclude={"weight"}),
            "split": plan.split,
            "synthetic": plan.whole.synthetic,
            **{name: value for part in parts for name, value in part.details.items()},
        },
    )


def diagnosis_notes(plan: Plan, findings: Mapping[str, Findings]) -> Iterator[str]:
    """Yield how many images each model's relevance rests on, and what could not be measured."""
    for role, found in findings.items():
        model, counts = "the model" if role == ALONE else f"the model {role}", found.classes.images
        if (counts > 0).any():
            yield (
                f"Relevance of {model}: a median of {int(counts[counts > 0].median())} rightly predicted "
                f"images a class, out of {counted(len(plan.train), 'training image')}."
            )
        if empty := [plan.train.classes[label] for label in (counts == 0).nonzero()[:, 0].tolist()]:
            yield (
                f"Warning: {model} has no rightly predicted training image of {counted(len(empty), 'class')} "
                f"({listed(empty)}); they have no mean relevance, and their masks keep all dimensions."
            )
        if found.sample and (failed := int((found.sample["prediction"] < 0).sum())):
            yield (f"Warning: {model} has logits that are not finite for {counted(failed, 'image')}.")
