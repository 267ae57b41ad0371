"""A diagnosis's accuracy per class, before and after."""

from collections.abc import Mapping

import torch
from torch import Tensor

from vitlab.calibration.diagnosis import ALONE, Findings, Plan
from vitlab.calibration.diagnostics_samples import some_classes
from vitlab.calibration.intervals import paired_difference, verdict
from vitlab.reports.accuracy import against_chance
from vitlab.reports.diagnose.charts import class_bars
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.evaluation import Accuracy
from vitlab.training.statistics import statistics_of


def percent(right: Tensor) -> float:
    return 100 * int(right.sum()) / len(right)


def class_table(plan: Plan, labels: Tensor, rights: Mapping[str, Tensor]) -> Table:
    """Return a table of the percentage of each of `rights` in each class that has images.

    Each of `rights` is bool [images].
    """
    rows = []
    for label in labels.unique().tolist():
        members = labels == label
        shares = (percent(right[members]) for right in rights.values())
        rows.append((plan.whole.classes[label], label, int(members.sum()), *shares))
    return Table("", ("class", "label", "n", *rights), rows)


def shown_classes(plan: Plan, table: Table) -> tuple[list[str], list[list[float]]]:
    """Return the names of a few of a class table's classes, and each of its percentages for them."""
    shown = some_classes((row[1] for row in table.rows), plan.settings.classes, plan.seed)
    names, _, _, *values = map(list, zip(*(row for row in table.rows if row[1] in shown), strict=True))
    return names, values


def accuracy_part(plan: Plan, findings: Mapping[str, Findings]) -> Report:
    labels = torch.tensor((plan.whole if plan.stored else plan.sample).labels)
    predictions = plan.stored or {role: found.sample["prediction"] for role, found in findings.items()}
    rights = {role: predictions[role] == labels for role in plan.models}
    table, where = class_table(plan, labels, rights), plan.in_words(len(labels))
    metrics: dict[str, float] = {"n": len(labels)}
    if ALONE in rights:
        metrics["top1"], changes = percent(rights[ALONE]), None
        conclusions = [f"Top-1 {metrics['top1']:.2f}% on {where}."]
    else:
        gain = paired_difference(rights["after"], rights["before"])
        metrics |= {f"top1/{role}": percent(right) for role, right in rights.items()}
        metrics |= dict(zip(("change", "change_low", "change_high"), gain, strict=True))
        changes = [after - before for *_, before, after in table.rows]
        source = ", as the calibration measured it" if plan.stored else ""
        conclusions = [
            f"Top-1 {metrics['top1/before']:.2f}% before and {metrics['top1/after']:.2f}% after, "
            f"on {where}{source}.",
            verdict("After against before", gain) + " That includes what any further training would bring.",
        ]
    last = [*plan.models][-1]
    accuracy = Accuracy(len(labels), percent(rights[last]), None, predictions[last], labels)
    conclusions += against_chance(accuracy, found := statistics_of(accuracy), plan.whole.classes)
    metrics |= found._asdict()
    names, values = shown_classes(plan, table)
    which = "each class" if len(names) == len(table.rows) else f"{len(names)} of {len(table.rows):,} classes"
    caption = f"Top-1 of {which}, on {where}."
    if changes:
        up, down = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
        caption += f" Of all classes, {up:,} rose and {down:,} fell."
    picture = class_bars(names, dict(zip(rights, values, strict=True)), "top-1 (%)", caption, changes)
    return Report(
        "", metrics, conclusions=conclusions, csv_files={"per_class": table}, pictures={"per_class": picture}
    )
