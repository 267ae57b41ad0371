"""The report of the predict task."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from vitlab.benchmarks.correlation import correlate
from vitlab.benchmarks.holdout import Holdout
from vitlab.proxies.recommended import RecommendedScorer
from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table, accuracy_format
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops, count_params

_COLUMNS = ("arch", "params", "flops", "score", "low", "high")


class Check(NamedTuple):
    labels: int
    draws: int
    trials: Sequence[Holdout]  # the draws whose labels vary


class Forecast(NamedTuple):
    """Predictions for the architectures without a measurement, from all those that have one."""

    archs: Sequence[Architecture]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def order(self) -> list[int]:
        return np.argsort(-self.mean, kind="stable").tolist()


def predict_report(
    measured: Mapping[Architecture, float],
    check: Check,
    forecast: Forecast | None,
    seconds: float,
    *,
    origin: str,
    space: str | None,
    target: str,
) -> Report:
    """Return the report of a prediction.

    `origin`, `space` and `target` describe the table of measurements.
    """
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
        pictures["holdout"] = _interval_figure(trials[0], target)
    if forecast:
        values = np.stack(forecast[1:], 1).tolist()
        rows = [[*_described(forecast.archs[row]), *values[row]] for row in forecast.order]
        files["predictions"] = Table("Predictions", _COLUMNS, rows)
        best = [[*row[3:], *row[1:3], row[0]] for row in rows[:BEST_SHOWN]]
        columns = ("predicted", "90% from", "to", "params", "flops", "arch")
        tables.append(Table("Best of the unmeasured", columns, best, COST_FORMATS))
        metrics |= {"candidates": len(rows), "best_predicted": float(forecast.mean.max())}
        shown = accuracy_format(measured.values())
        first, low, high, known = map(shown, (*best[0][:3], max(measured.values())))
        lines.append(
            f"From all {len(archs):,} measurements, predictions.csv ranks {len(rows):,} unmeasured "
            f"architectures. The first, in best_arch.yaml, is expected at {first} "
            f"({low} to {high}); the best measured has {known}."
        )
    return Report(
        title=f"Predictions from {origin} ({target})",
        metrics={**metrics, "predict_seconds": seconds},
        tables=tables,
        conclusions=lines,
        csv_files=files,
        pictures=pictures,
        details={"space": space, "target": target},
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


def _interval_figure(trial: Holdout, target: str) -> Picture:
    figure, (panel,) = panels(1)
    order, places = np.argsort(-trial.mean), np.arange(1, len(trial.mean) + 1)
    truth, mean, low, high = (values[order] for values in (trial.truth, trial.mean, trial.low, trial.high))
    panel.fill_between(places, low, high, color=ORANGE, alpha=0.2, label="90% interval")
    panel.plot(places, truth, ".", color=BLUE, alpha=0.6, markeredgewidth=0, label="measured")
    panel.plot(places, mean, color=ORANGE, label="predicted")
    label_axes(panel, "predicted rank", target)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return as_picture(figure, "The rows that the first trial was not given.")
