"""The report of a search: its winner, its history, and how it stands against the exact optimum."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vitlab.reports.report import Picture, Report, Series
from vitlab.reports.search_figures import front_figure, history_figure
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.search.archive import Archive, Trial
from vitlab.search.latency_check import LatencyCheck
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget
from vitlab.spaces.costs import count_macs

Costs = Mapping[str, Callable[[Architecture], float]]
_FORMATS = COST_FORMATS | {"latency_ms": "{:.2f}".format}
_COST_AXES = {
    "params": ("parameters (millions)", 1e6),
    "flops": ("FLOPs (millions)", 1e6),
    "latency_ms": ("latency (ms)", 1),
}


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    space: str
    strategy: str  # its name in the `search` group
    budget: Budget
    costs: Costs
    fitness: str  # in words
    is_accuracy: bool  # whether the scores are inherited accuracies
    archive: Archive
    evaluations: int  # how many were asked for
    seconds: float
    winner: Trial
    front: Mapping[str, Trial]  # by file name
    front_cost: str  # the one of `costs` that the front is along
    closed_form: Callable[[Architecture], float] | None
    exact: Trial | None  # the closed form's optimum, scored as the candidates were
    latency: tuple[LatencyCheck, str] | None  # the whole networks that were timed, and on what


def search_report(result: SearchResult) -> Report:
    archive, winner, ranked = result.archive, result.winner, result.archive.best(len(result.archive))
    too_slow = result.latency[0].too_slow if result.latency else []
    best = [trial for trial in ranked[ranked.index(winner) :] if trial.arch not in too_slow][:BEST_SHOWN]
    metrics = {
        **winner_metrics(winner, result.costs),
        "macs": count_macs(winner.arch),
        "evaluations": len(archive),
        "generations": archive.generations,
        "search_seconds": result.seconds,
    }
    lines = [f"Evaluated {len(archive):,} in {result.seconds:.1f} s ({result.fitness})."]
    if len(archive) < result.evaluations:
        lines.append(
            f"The search ended early: only {len(archive):,} of the {result.evaluations:,} architectures "
            f"asked for could be found with {result.budget}."
        )
    if non_finite := sum(not math.isfinite(trial.score) for trial in archive.trials):
        lines.append(f"{non_finite:,} scores were not finite, and rank last.")
    if result.strategy == "exact":
        budget = "a tighter limit on predicted latency" if too_slow else "the budget"
        lines.append(f"The winner is the provable optimum of the closed form within {budget}.")
    if result.exact and (objective := result.closed_form):
        gap = max(0.0, 100 * (1 - objective(winner.arch) / (objective(result.exact.arch) or math.inf)))
        metrics |= {"exact_gap_percent": gap, "exact_score": result.exact.score}
        lines.append(
            f"On the closed form the winner is {gap:.3f}% below the exact optimum. Scored like the "
            f"candidates, that optimum has {result.exact.score:,.1f} and the winner {winner.score:,.1f}."
        )
    elif result.closed_form and result.strategy != "exact":
        lines.append("The solver could not prove the closed form's optimum, so there is no gap to report.")
    if result.latency:
        metrics["latency_measured_ms"] = result.latency[0].milliseconds(winner.arch)
        metrics["too_slow"] = len(too_slow)
        lines.append(_latency_line(winner, *result.latency))

    scores = Series("inherited top-1" if result.is_accuracy else "score", [t.score for t in archive.trials])
    csv_files = {"history": history_table(archive, result.costs)}
    pictures = {"history": history_figure(scores, result.exact.score if result.exact else None)}
    if result.front:
        csv_files["pareto"] = trial_table(
            "Front", list(result.front.values()), result.costs, file=list(result.front)
        )
        pictures = {"pareto": _front_picture(result, scores), **pictures}
        metrics["front_size"] = len(result.front)
        lines.append(
            f"The front has {len(result.front):,} points: pareto.csv, and a file for each in pareto/."
        )
    return Report(
        title=f"Search of {result.space} ({result.strategy}) with {result.budget}",
        metrics=metrics,
        tables=[trial_table("Best architectures", best, result.costs)],
        conclusions=[*lines, f"Winner, in best_arch.yaml: {winner.arch.text}"],
        csv_files=csv_files,
        pictures=pictures,
        details={"fitness": result.fitness, "space": result.space, "best_arch": winner.arch.text},
    )


def winner_metrics(winner: Trial, costs: Costs) -> dict[str, float]:
    return {"score": winner.score, **{name: cost(winner.arch) for name, cost in costs.items()}}


def history_table(archive: Archive, costs: Costs) -> Table:
    return trial_table("History", archive.trials, costs, generation=[t.generation for t in archive.trials])


def trial_table(title: str, trials: Sequence[Trial], costs: Costs, **leading: Sequence[Any]) -> Table:
    columns = {
        **leading,
        "score": [trial.score for trial in trials],
        **{name: [cost(trial.arch) for trial in trials] for name, cost in costs.items()},
        "arch": [trial.arch.text for trial in trials],
    }
    return Table.from_columns(title, columns, _FORMATS)


def _latency_line(winner: Trial, check: LatencyCheck, setting: str) -> str:
    predicted, measured = check.predict(winner.arch), check.milliseconds(winner.arch)
    line = f"The winner's latency is {predicted:.2f} ms predicted and {measured:.2f} ms measured ({setting})."
    if check.too_slow:
        line += f" Candidates passed over because they measured above the limit: {len(check.too_slow):,}."
    return line


def _front_picture(result: SearchResult, scores: Series) -> Picture:
    cost, (label, unit) = result.costs[result.front_cost], _COST_AXES[result.front_cost]
    front = [(cost(trial.arch) / unit, trial.score) for trial in result.front.values()]
    return front_figure(
        Series(label, [cost(trial.arch) / unit for trial in result.archive.trials]), scores, front
    )
