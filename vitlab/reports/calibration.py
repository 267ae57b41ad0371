"""A calibration's verdict: each arm against plain fine-tuning of the same length."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vitlab.calibration.arm_folders import ARMS
from vitlab.calibration.arms import ALL, BASELINE, DIM, NAMED, Arm
from vitlab.calibration.intervals import Difference, paired_difference, verdict
from vitlab.data.held_out import Splits
from vitlab.data.imageset import ImageSet
from vitlab.models.checkpoints import CHECKPOINT_NAME
from vitlab.reports.accuracy import FITTED_ON_THE_SAME, accuracy_report
from vitlab.reports.accuracy_figures import gains_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.classifier import Epoch
from vitlab.training.evaluation import Accuracy

_PERCENT, _POINTS = "{:.2f}".format, "{:+.2f}".format
_ARM_COLUMNS = ("arm", "top-1", "top-5", "control", "gain", "95% from", "to", "added params", "inference")
_FORMATS = {
    **dict.fromkeys(("top-1", "top-5", "control"), _PERCENT),
    **dict.fromkeys(("gain", "difference", "95% from", "to"), _POINTS),
    "inference": "{:.2f}×".format,
}


class Outcome(NamedTuple):
    accuracy: Accuracy
    history: Sequence[Epoch]
    params: int
    macs: int
    is_reused: bool


Outcomes = Mapping[Arm, Outcome]


def calibration_report(
    outcomes: Outcomes,
    arms: list[Arm],
    named: Arm,
    *,
    model: str,
    splits: Splits,
    split: str,
    folder: Path,
    temperature: float,
) -> Report:
    """Return the report of a calibration.

    `arms` are compared with their controls on `split`. `named` is the one in the folder's model file, and
    `temperature` is its own.
    """
    images: ImageSet = getattr(splits, split)
    gains = {arm: _difference(outcomes, arm, arm.control) for arm in arms}
    where, table = images.in_words(split), _arm_table(outcomes, gains)
    further = [
        (arm.title, rival.title, len(arm.stages) - len(rival.stages), *_difference(outcomes, arm, rival))
        for arm, rival in _rivals(arms)
    ]
    columns = "arm", "against", "further stages", "difference", "95% from", "to"
    between = Table("Between arms; a further stage is also further training", columns, further, _FORMATS)
    history = [(arm.name, *row) for arm, outcome in outcomes.items() for row in outcome.history]
    shipped = accuracy_report(outcomes[named].accuracy, images.classes, where, temperature)
    return Report(
        f"Calibration of {model}",
        {**shipped.metrics, **_metrics(outcomes, gains, named)},
        tables=[_paper_table(outcomes), table, *([between] if further else [])],
        conclusions=[
            f"On {where}, against plain fine-tuning with the same steps, batches and seed:",
            *(verdict(arm.title, gains[arm]) for arm in arms),
            "The intervals cover the choice of images, not of the seed.",
            *splits.left_out.values(),
            f"{named.title}: {' '.join(shipped.conclusions)}",
            *([FITTED_ON_THE_SAME] if split == "val" and temperature != 1 else []),
            f"{named.title} is {folder / CHECKPOINT_NAME}; every arm's model is under {folder / ARMS}.",
        ],
        csv_files={
            "arms": table,
            "history": Table("", ("arm", *Epoch._fields), history),
            "predictions": _predictions(outcomes, images),
            **shipped.csv_files,
        },
        pictures={
            "gains": gains_figure({arm.title: gain for arm, gain in gains.items()}, where),
            **shipped.pictures,
        },
        details={
            "model": model,
            "arm": named.name,
            "split": split,
            "synthetic": images.synthetic,
        },
    )


def _rivals(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Return the pairs of arms that show which part of a method causes a gain."""
    pairs = [(DIM, arm) for arm in arms if arm.stage in ("dim_random", "dim_unmasked")]
    pairs += [(arm, DIM) for arm in arms if arm.stages[:2] == ALL.stages]
    return pairs + [(arm, arm.parent) for arm in arms if arm.stage == "fold_back"]


def _difference(outcomes: Outcomes, arm: Arm, rival: Arm) -> Difference:
    first, second = outcomes[arm].accuracy, outcomes[rival].accuracy
    return paired_difference(first.predictions == first.labels, second.predictions == second.labels)


def _paper_table(outcomes: Outcomes) -> Table:
    arms, baseline = [arm for arm in NAMED.values() if arm in outcomes], outcomes[BASELINE].accuracy.top1

    def row(name: str, models: list[Arm]) -> list[str]:
        scores = (outcomes[model].accuracy.top1 for model in models)
        return [name, _PERCENT(baseline), *(f"{top1:.2f} ({top1 - baseline:+.2f})" for top1 in scores)]

    return Table(
        "Top-1 (%), as the paper prints it: the change is from the baseline",
        ["", BASELINE.title, *(arm.title for arm in arms)],
        [row("calibrated", arms), row("control", [arm.control for arm in arms])],
    )


def _arm_table(outcomes: Outcomes, gains: Mapping[Arm, Difference]) -> Table:
    baseline, rows = outcomes[BASELINE], []
    for arm in (BASELINE, *gains):
        accuracy, _, params, macs, _ = outcomes[arm]
        compared = (outcomes[arm.control].accuracy.top1, *gains[arm]) if arm in gains else (None,) * 4
        costs = params - baseline.params, macs / baseline.macs
        rows.append((arm.title, accuracy.top1, accuracy.top5, *compared, *costs))
    return Table(
        "Each arm against its control; inference is in multiply-accumulates", _ARM_COLUMNS, rows, _FORMATS
    )


def _metrics(outcomes: Outcomes, gains: Mapping[Arm, Difference], named: Arm) -> dict[str, float | None]:
    baseline = outcomes[BASELINE]
    metrics: dict[str, float | None] = {"n": baseline.accuracy.n, "top1/baseline": baseline.accuracy.top1}
    metrics["ece/baseline"] = baseline.accuracy.ece
    for arm, gain in gains.items():
        accuracy, _, params, macs, _ = outcomes[arm]
        own = {"top1": accuracy.top1, "top5": accuracy.top5, "ece": accuracy.ece}
        own |= dict(zip(("gain", "gain_low", "gain_high"), gain, strict=True))
        own |= {"added_params": params - baseline.params, "inference_cost": macs / baseline.macs}
        own = {name: value for name, value in own.items() if value is not None}
        metrics |= {f"{name}/{arm.name}": value for name, value in own.items()}
        metrics[f"top1/{arm.name}_control"] = outcomes[arm.control].accuracy.top1
        metrics |= own if arm == named else {}
    seconds = sum(
        row.seconds for outcome in outcomes.values() if not outcome.is_reused for row in outcome.history
    )
    return metrics | {"training_seconds": seconds}


def _predictions(outcomes: Outcomes, images: ImageSet) -> Table:
    columns = [outcome.accuracy.predictions.tolist() for outcome in outcomes.values()]
    rows = list(zip(images.keys, images.labels, *columns, strict=True))
    return Table("", ("image", "label", *(arm.name for arm in outcomes)), rows)
