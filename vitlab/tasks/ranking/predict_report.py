"""The report of the predict task."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from vitlab.benchmarks.correlation import correlate
from vitlab.benchmarks.holdout import Holdout
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.reports.ranker_figures import interval_figure
from vitlab.reports.report import Report
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops, count_params
from vitlab.tasks.inputs.candidates import Candidates

_COLUMNS = ("arch", "params", "flops", "score", "low", "high")


class Check(NamedTuple):
    labels: int
    draws: int
    trials: Sequence[Holdout]  # the draws whose labels vary


class Forecast(NamedTuple):
    """For architectures without a measurement, from all that have one."""

    archs: Sequence[Architecture]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def order(self) -> list[int]:
        return np.argsort(-self.mean, kind="stable").tolist()


def predict_report(
    table: Candidates,
    measured: Mapping[Architecture, float],
    check: Check,
    forecast: Forecast | None,
    seconds: float,
) -> Report:
    archs, trials = list(measured), check.trials
    figures = _trial_figures(archs, trials)
    means = {name: _mean(values) for name, values in figures.items()}
    metrics = {"n": len(archs), "labels": check.labels, "trials": len(trials), **means}
    tables, pictures, lines = [], {}, _check_lines(check, means)
    files = {
        "scores": _held_out_table(archs, trials),
        "trials": Table(
            "Trials",
            ["trial", *figures],
            [[i, *row] for i, row in enumerate(zip(*figures.values(), strict=True))],
        ),
    }
    if trials:
        title = (
            f"From {check.labels} labels, on the {len(trials[0].rows):,} other rows (trials: {len(trials)})"
        )
        summary = [[_NAMES[name], means[name], *_span(values)] for name, values in figures.items()]
        tables.append(Table(title, ("figure", "mean", "least", "most"), summary, blank="undefined"))
        pictures["holdout"] = interval_figure(*trials[0][1:], target=str(table.target))
    if forecast:
        values = np.stack(forecast[1:], 1).tolist()
        rows = [[*_described(forecast.archs[row]), *values[row]] for row in forecast.order]
        files["predictions"] = Table("Predictions", _COLUMNS, rows)
        best = [[*row[3:], *row[1:3], row[0]] for row in rows[:BEST_SHOWN]]
        columns = ("predicted", "90% from", "to", "params", "flops", "arch")
        tables.append(Table("Best of the unmeasured", columns, best, COST_FORMATS))
        metrics |= {"candidates": len(rows), "best_predicted": float(forecast.mean.max())}
        lines.append(
            f"From all {len(archs):,} measurements, predictions.csv ranks {len(rows):,} unmeasured "
            f"architectures. The first, in best_arch.yaml, is expected at {best[0][0]:.2f} "
            f"({best[0][1]:.2f} to {best[0][2]:.2f}); the best measured has {max(measured.values()):.2f}."
        )
    return Report(
        title=f"Predictions from {table.origin} ({table.target})",
        metrics={**metrics, "predict_seconds": seconds},
        tables=tables,
        conclusions=lines,
        csv_files=files,
        pictures=pictures,
        details={"space": table.space, "target": table.target},
    )


_NAMES = {
    "spearman": "Spearman ρ",
    "spearman/recommended": "ρ of proxy=recommended",
    "spearman/params": "ρ of parameter count",
    "coverage": "share inside the 90% interval",
    "error": "mean absolute error",
    "regret": "regret of the top pick",
}


def _trial_figures(archs: Sequence[Architecture], trials: Sequence[Holdout]) -> dict[str, list[Any]]:
    rivals = {
        "recommended": np.array(RecommendedScorer()(archs)),
        "params": np.array([*map(count_params, archs)]),
    }

    def figure(name: str, trial: Holdout) -> float | None:
        rival = name.partition("/")[2]
        return correlate(rivals[rival][trial.rows], trial.truth).spearman if rival else getattr(trial, name)

    return {name: [figure(name, trial) for trial in trials] for name in _NAMES}


def _mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _span(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    defined = [value for value in values if value is not None]
    return min(defined, default=None), max(defined, default=None)


def _described(arch: Architecture) -> tuple[str, int, int]:
    return arch.text, count_params(arch), count_flops(arch)


def _held_out_table(archs: Sequence[Architecture], trials: Sequence[Holdout]) -> Table:
    described = list(map(_described, archs))
    rows = [
        [
            number,
            *described[trial.rows[i]],
            *(float(c[i]) for c in (trial.mean, trial.low, trial.high, trial.truth)),
        ]
        for number, trial in enumerate(trials)
        for i in np.argsort(-trial.mean, kind="stable")
    ]
    return Table("Held-out rows", ("trial", *_COLUMNS, "accuracy"), rows)


def _check_lines(check: Check, means: Mapping[str, float | None]) -> list[str]:
    lines = []
    if skipped := check.draws - len(check.trials):
        lines.append(f"{skipped} of {check.draws} draws were left out, as all their labels were equal.")
    if means["spearman"] is None:
        return [*lines, "Too few rows with different accuracies are left over to check the predictor."]
    rival = means["spearman/recommended"]
    return [
        *lines,
        f"From {check.labels} labels the predictor ranks the other rows at ρ = {means['spearman']:.3f}"
        + ("" if rival is None else f", against {rival:.3f} for proxy=recommended, which needs none")
        + f". Its 90% intervals hold {means['coverage']:.0%} of them.",
    ]
