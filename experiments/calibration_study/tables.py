"""The study's results, as tables. Every figure is on test images, and every choice on validation images."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import torch

from experiments.calibration_study.runs import Record
from vitlab.calibration.arms import BASELINE, RIVAL_RECIPES, Arm, compared_arms, training_order
from vitlab.calibration.intervals import paired_difference
from vitlab.calibration.settings import Calibration
from vitlab.reports.seeds import mean_and_margin
from vitlab.reports.tables import Table

Cells = Mapping[tuple[str, str], Sequence[Record]]  # by backbone and data set, one record a seed
_EXTRAS = ("fold_back", "random_masks", "no_mask", *RIVAL_RECIPES)
ARMS = {
    arm.name: arm for arm in training_order(compared_arms(Calibration.model_validate({"extras": _EXTRAS})))
}


def best_rival(record: Record, arm: Arm) -> Arm:
    """Return the other rival of as many steps that is best on validation images; the baseline has none."""
    rivals = arm.rivals(ARMS[name] for name in record.validation)
    return max(rivals, key=lambda rival: record.validation[rival.name], default=arm)


def _row(title: str, records: Sequence[Record], arm_of: Callable[[Record], Arm]) -> list[object]:
    pairs = [(record, arm_of(record)) for record in records]
    gains = [record.top1(arm.name) - record.top1(arm.control.name) for record, arm in pairs]
    leads = [record.top1(arm.name) - record.top1(best_rival(record, arm).name) for record, arm in pairs]
    top1 = fmean(record.top1(arm.name) for record, arm in pairs)
    cost = fmean(record.costs.get(arm.name, 1) for record, arm in pairs)
    return [title, top1, *mean_and_margin(gains), *mean_and_margin(leads), cost]


def _always(arm: Arm) -> Callable[[Record], Arm]:
    return lambda _: arm


def _longest_rival(record: Record) -> Arm:
    arms = (ARMS[name] for name in record.validation)
    return max((arm for arm in arms if arm.stage in RIVAL_RECIPES), key=lambda arm: len(arm.stages))


def _shipped(record: Record) -> Arm:
    return ARMS[record.shipped]


def arm_table(cells: Cells) -> Table:
    """Return each arm's means over all runs, with the margins of Student's 95% intervals."""
    records = [record for seeds in cells.values() for record in seeds]
    everywhere = [arm for name, arm in ARMS.items() if all(name in record.right for record in records)]
    rows = [_row(arm.title, records, _always(arm)) for arm in everywhere]
    rows += [_row("Leading rival, 3 stages", records, _longest_rival), _row("Shipped", records, _shipped)]
    columns = "arm", "top1", "over_control", "control_margin", "over_best_rival", "rival_margin", "cost"
    return Table(f"Means of {len(records)} runs", columns, rows)


def cell_table(cells: Cells) -> Table:
    """Return the shipped model against its baseline, paired over the test images of all seeds."""
    rows = []
    for cell, seeds in cells.items():
        shipped = torch.cat([record.is_right(record.shipped) for record in seeds])
        baseline = torch.cat([record.is_right(BASELINE.name) for record in seeds])
        gain = fmean(
            record.top1(record.shipped) - record.top1(_shipped(record).control.name) for record in seeds
        )
        top1, names = 100 * float(baseline.double().mean()), " ".join(record.shipped for record in seeds)
        rows.append([*cell, top1, *paired_difference(shipped, baseline), gain, names])
    columns = "backbone", "data", "baseline", "over_baseline", "low", "high", "over_control", "shipped"
    return Table("The shipped model", columns, rows)
