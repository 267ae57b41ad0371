"""The report of a search: its winner, its history, and how it stands against the exact optimum."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from vitlab.reports.figures import Series
from vitlab.reports.report import Picture, Report
from vitlab.reports.search_figures import front_figure, history_figure
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.search.archive import Trial
from vitlab.search.latency_check import LatencyCheck
from vitlab.spaces.costs import count_macs
from vitlab.tasks.search.plan import Costs, SearchPlan

if TYPE_CHECKING:
    from vitlab.search.module import SearchModule

_FORMATS = COST_FORMATS | {"latency_ms": "{:.2f}".format}
_COST_AXES = {
    "params": ("parameters (millions)", 1e6),
    "flops": ("FLOPs (millions)", 1e6),
    "latency_ms": ("latency (ms)", 1),
}


class Findings(NamedTuple):
    fitness: str  # in words
    winner: Trial
    front: Mapping[str, Trial]  # by file name
    exact: Trial | None  # the closed form's optimum, scored as the candidates were
    latency: tuple[LatencyCheck, str] | None  # the whole networks that were timed, and on what


def search_report(plan: SearchPlan, module: "SearchModule", findings: Findings) -> Report:
    archive, search = module.archive, plan.search
    winner, ranked = findings.winner, archive.best(len(archive))
    too_slow = findings.latency[0].too_slow if findings.latency else []
    best = [trial for trial in ranked[ranked.index(winner) :] if trial.arch not in too_slow][:BEST_SHOWN]
    metrics: dict[str, Any] = {
        "score": winner.score,
        **{name: cost(winner.arch) for name, cost in plan.costs.items()},
    }
    metrics |= {
        "macs": count_macs(winner.arch),
        "evaluations": len(archive),
        "generations": archive.generations,
    }
    metrics["search_seconds"] = module.search_seconds
    lines = [f"Evaluated {len(archive):,} in {module.search_seconds:.1f} s ({findings.fitness})."]
    if len(archive) < module.evaluations:
        lines.append(
            f"The search ended early: only {len(archive):,} of the {module.evaluations:,} architectures "
            f"asked for could be found with {plan.budget}."
        )
    if non_finite := sum(not math.isfinite(trial.score) for trial in archive.trials):
        lines.append(f"{non_finite:,} scores were not finite, and rank last.")
    if search.name == "exact":
        budget = "a tighter limit on predicted latency" if too_slow else "the budget"
        lines.append(f"The winner is the provable optimum of the closed form within {budget}.")
    if findings.exact and (objective := plan.closed_form):
        gap = max(0.0, 100 * (1 - objective(winner.arch) / (objective(findings.exact.arch) or math.inf)))
        metrics |= {"exact_gap_percent": gap, "exact_score": findings.exact.score}
        lines.append(
            f"On the closed form the winner is {gap:.3f}% below the exact optimum. Scored like the "
            f"candidates, that optimum has {findings.exact.score:,.1f} and the winner {winner.score:,.1f}."
        )
    elif plan.closed_form and search.name != "exact":
        lines.append("The solver could not prove the closed form's optimum, so there is no gap to report.")
    if findings.latency:
        metrics["latency_measured_ms"] = findings.latency[0].milliseconds(winner.arch)
        metrics["too_slow"] = len(too_slow)
        lines.append(_latency_line(winner, *findings.latency))

    history = trial_table(
        "History", archive.trials, plan.costs, generation=[trial.generation for trial in archive.trials]
    )
    scores = Series(
        "score" if search.fitness == "proxy" else "inherited top-1", [t.score for t in archive.trials]
    )
    csv_files = {"history": history}
    pictures = {"history": history_figure(scores, findings.exact.score if findings.exact else None)}
    if findings.front:
        csv_files["pareto"] = trial_table(
            "Front", list(findings.front.values()), plan.costs, file=list(findings.front)
        )
        pictures = {"pareto": _front_picture(plan, archive.trials, scores, findings), **pictures}
        metrics["front_size"] = len(findings.front)
        lines.append(
            f"The front has {len(findings.front):,} points: pareto.csv, and a file for each in pareto/."
        )
    return Report(
        title=f"Search of {plan.space.name} ({search.name}) with {plan.budget}",
        metrics=metrics,
        tables=[trial_table("Best architectures", best, plan.costs)],
        conclusions=[*lines, f"Winner, in best_arch.yaml: {winner.arch.text}"],
        csv_files=csv_files,
        pictures=pictures,
        details={"fitness": findings.fitness, "space": plan.space.name, "best_arch": winner.arch.text},
    )


def trial_table(title: str, trials: Sequence[Trial], costs: Costs, **leading: Sequence[Any]) -> Table:
    columns = {
        **leading,
        "score": [trial.score for trial in trials],
        **{name: [cost(trial.arch) for trial in trials] for name, cost in costs.items()},
        "arch": [trial.arch.text for trial in trials],
    }
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), _FORMATS)


def _latency_line(winner: Trial, check: LatencyCheck, setting: str) -> str:
    predicted, measured = check.predict(winner.arch), check.milliseconds(winner.arch)
    line = f"The winner's latency is {predicted:.2f} ms predicted and {measured:.2f} ms measured ({setting})."
    if check.too_slow:
        line += f" Candidates passed over because they measured above the limit: {len(check.too_slow):,}."
    return line


def _front_picture(plan: SearchPlan, trials: Sequence[Trial], scores: Series, findings: Findings) -> Picture:
    cost, (label, unit) = plan.costs[plan.search.cost], _COST_AXES[plan.search.cost]
    front = [(cost(trial.arch) / unit, trial.score) for trial in findings.front.values()]
    return front_figure(Series(label, [cost(trial.arch) / unit for trial in trials]), scores, front)
