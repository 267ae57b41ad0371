"""A calibration's verdict: each arm against plain fine-tuning of the same length."""

from collections.abc import Mapping
from pathlib import Path

from vitlab.calibration.arm_folders import ARMS
from vitlab.calibration.arms import ALL, BASELINE, DIM, NAMED, Arm
from vitlab.calibration.intervals import Difference, paired_difference, verdict
from vitlab.calibration.outcomes import Outcomes, validation_entries
from vitlab.calibration.shipping import Choice, best_of
from vitlab.data.held_out import Splits
from vitlab.data.imageset import ImageSet
from vitlab.models.checkpoints import CHECKPOINT_NAME
from vitlab.reports.accuracy import FITTED_ON_THE_SAME, accuracy_report
from vitlab.reports.accuracy_figures import gains_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.training.classifier import Epoch

_PERCENT, _POINTS = "{:.2f}".format, "{:+.2f}".format
_CHOSEN_ON_THE_SAME = "These images also chose the model, so its figure leans high; a test split would not."
_ARM_COLUMNS = (
    *("arm", "top-1", "top-5", "control", "gain", "95% from", "to"),
    *("added params", "inference", "validation"),
)
_FORMATS = {
    **dict.fromkeys(("top-1", "top-5", "control", "validation"), _PERCENT),
    **dict.fromkeys(("gain", "difference", "95% from", "to"), _POINTS),
    "inference": "{:.2f}×".format,
}


def calibration_report(
    outcomes: Outcomes,
    arms: list[Arm],
    choice: Choice,
    *,
    model: str,
    splits: Splits,
    split: str,
    folder: Path,
    temperature: float,
    is_chosen: bool,
) -> Report:
    """Return the report of a calibration.

    `arms` are compared with their controls on `split`. The arm of `choice` is the one in the folder's model
    file, and `temperature` is its own. `is_chosen` says that validation images chose it.
    """
    images: ImageSet = getattr(splits, split)
    gains = {arm: _difference(outcomes, arm, arm.control) for arm in arms if arm.control in outcomes}
    where, table, rivals = images.in_words(split), _arm_table(outcomes, arms, gains), _best_rivals(outcomes)
    pairs = [*((arm, rival) for arm, rival in rivals.items() if rival != arm.control), *_telling_pairs(arms)]
    further = [
        (arm.title, rival.title, len(arm.stages) - len(rival.stages), *_difference(outcomes, arm, rival))
        for arm, rival in dict.fromkeys(pairs)
        if arm in outcomes and rival in outcomes
    ]
    columns = "arm", "against", "further stages", "difference", "95% from", "to"
    between = Table("Between arms; a further stage is also further training", columns, further, _FORMATS)
    history = [(arm.name, *row) for arm, outcome in outcomes.items() for row in outcome.history]
    named = choice.arm
    shipped = accuracy_report(outcomes[named].accuracy, images.classes, where, temperature)
    cost = outcomes[named].macs / outcomes[BASELINE].macs
    figures = {arm.title: gain for arm, gain in gains.items()}
    verdicts = [
        f"On {where}, against plain fine-tuning with the same steps, batches and seed:",
        *(verdict(title, gain) for title, gain in figures.items()),
        "The intervals cover the choice of images, not of the seed.",
    ]
    return Report(
        f"Calibration of {model}",
        {**shipped.metrics, **_metrics(outcomes, arms, rivals, named)},
        tables=[_paper_table(outcomes), table, *([between] if further else [])],
        conclusions=[
            *(verdicts if gains else []),
            *splits.left_out.values(),
            *choice.reasons,
            f"{named.title}: {' '.join(shipped.conclusions)}",
            *([_CHOSEN_ON_THE_SAME] if split == "val" and is_chosen else []),
            *([FITTED_ON_THE_SAME] if split == "val" and temperature != 1 else []),
            f"{named.title} is {folder / CHECKPOINT_NAME}, at {cost:.2f} times the baseline's inference "
            f"cost; every arm's model is under {folder / ARMS}.",
        ],
        csv_files={
            "arms": table,
            "history": Table("", ("arm", *Epoch._fields), history),
            "predictions": _predictions(outcomes, images),
            **shipped.csv_files,
        },
        pictures={**({"gains": gains_figure(figures, where)} if gains else {}), **shipped.pictures},
        details={
            "model": model,
            "arm": named.name,
            "rivals": {arm.name: rival.name for arm, rival in rivals.items()},
            "split": split,
            "synthetic": images.synthetic,
        },
    )


def _best_rivals(outcomes: Outcomes) -> dict[Arm, Arm]:
    """Return for each arm that is no rival itself the best rival of its length, on validation images."""
    entries = validation_entries(outcomes)
    return {
        arm: best_of({rival: entries[rival] for rival in rivals})
        for arm in entries
        if not arm.is_rival and (rivals := arm.rivals(entries))
    }


def _telling_pairs(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Return the pairs of arms that show which part of a method causes a gain."""
    pairs = [(DIM, arm) for arm in arms if arm.stage in ("dim_random", "dim_unmasked")]
    pairs += [(arm, DIM) for arm in arms if arm.stages[:2] == ALL.stages]
    return pairs + [(arm, arm.parent) for arm in arms if arm.stage == "fold_back"]


def _difference(outcomes: Outcomes, arm: Arm, rival: Arm) -> Difference:
    first, second = outcomes[arm].accuracy, outcomes[rival].accuracy
    return paired_difference(first.predictions == first.labels, second.predictions == second.labels)


def _paper_table(outcomes: Outcomes) -> Table:
    arms, baseline = (
        [arm for arm in NAMED.values() if {arm, arm.control} <= outcomes.keys()],
        outcomes[BASELINE].accuracy.top1,
    )

    def row(name: str, models: list[Arm]) -> list[str]:
        scores = (outcomes[model].accuracy.top1 for model in models)
        return [name, _PERCENT(baseline), *(f"{top1:.2f} ({top1 - baseline:+.2f})" for top1 in scores)]

    return Table(
        "Top-1 (%), as the paper prints it: the change is from the baseline",
        ["", BASELINE.title, *(arm.title for arm in arms)],
        [row("calibrated", arms), row("control", [arm.control for arm in arms])],
    )


def _arm_table(outcomes: Outcomes, arms: list[Arm], gains: Mapping[Arm, Difference]) -> Table:
    baseline, rows = outcomes[BASELINE], []
    for arm in (BASELINE, *arms):
        accuracy, validation, _, params, macs, _ = outcomes[arm]
        compared = (outcomes[arm.control].accuracy.top1, *gains[arm]) if arm in gains else (None,) * 4
        costs = params - baseline.params, macs / baseline.macs
        rows.append(
            (arm.title, accuracy.top1, accuracy.top5, *compared, *costs, validation and validation.top1)
        )
    return Table(
        "Each arm against its control; inference is in multiply-accumulates", _ARM_COLUMNS, rows, _FORMATS
    )


def _figures(outcomes: Outcomes, arm: Arm, rival: Arm | None) -> dict[str, float]:
    accuracy, validation, _, params, macs, _ = outcomes[arm]
    own = {"top1": accuracy.top1, "top5": accuracy.top5, "ece": accuracy.ece}
    own["val_top1"] = validation.top1 if validation else None
    for name, other in (("gain", arm.control), ("lead", rival)):
        if other is not None and other in outcomes:
            difference = _difference(outcomes, arm, other) if other != arm else (0.0, 0.0, 0.0)
            own |= dict(zip((name, f"{name}_low", f"{name}_high"), difference, strict=True))
    baseline = outcomes[BASELINE]
    own |= {"added_params": params - baseline.params, "inference_cost": macs / baseline.macs}
    return {name: value for name, value in own.items() if value is not None}


def _metrics(
    outcomes: Outcomes, arms: list[Arm], rivals: Mapping[Arm, Arm], shipped: Arm
) -> dict[str, float | None]:
    baseline = outcomes[BASELINE].accuracy
    metrics: dict[str, float | None] = {"n": baseline.n, "top1/baseline": baseline.top1}
    metrics["ece/baseline"] = baseline.ece
    for name, arm in (*((arm.name, arm) for arm in arms), ("shipped", shipped)):
        metrics |= {f"{key}/{name}": value for key, value in _figures(outcomes, arm, rivals.get(arm)).items()}
        if arm.control in outcomes:
            metrics[f"top1/{name}_control"] = outcomes[arm.control].accuracy.top1
    metrics |= _figures(outcomes, shipped, rivals.get(shipped))
    metrics |= {f"val_top1/{arm.name}": entry.top1 for arm, entry in validation_entries(outcomes).items()}
    seconds = sum(
        row.seconds for outcome in outcomes.values() if not outcome.is_reused for row in outcome.history
    )
    return metrics | {"training_seconds": seconds}


def _predictions(outcomes: Outcomes, images: ImageSet) -> Table:
    columns = [outcome.accuracy.predictions.tolist() for outcome in outcomes.values()]
    rows = list(zip(images.keys, images.labels, *columns, strict=True))
    return Table("", ("image", "label", *(arm.name for arm in outcomes)), rows)
