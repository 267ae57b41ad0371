"""The leaderboard's tables, figure and verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from vitlab.benchmarks.bootstrap import FEWEST_RESAMPLED_ROWS, mean_lead_interval
from vitlab.benchmarks.suite import PUBLISHED_TASKS
from vitlab.reports.audit import OUTCOMES
from vitlab.reports.figures import BLUE, ORANGE, as_picture, label_axes, panels, with_code_points
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table

Columns = Mapping[str, Sequence[float]]  # by task


class Result(NamedTuple):
    proxy: str
    task: str
    n: int
    spearman: float | None
    kendall: float | None
    regret: float
    scoring_seconds: float
    from_cache: int


class Entrant(NamedTuple):
    name: str  # in the `proxy` group
    definition: str
    is_fitted: bool  # its constants were chosen on the published tables


class Standing(NamedTuple):
    proxy: str
    mean: float
    worst: float
    regret: float
    micro: float | None
    ms_each: float | None  # None where the cache served all
    definition: str


def leaderboard_report(
    results: Sequence[Result],
    entrants: Mapping[str, Entrant],
    scores: Mapping[str, Columns],
    accuracies: Columns,
    limit: int | None,
    seed: int,
) -> Report:
    """Return the report of a leaderboard.

    `entrants` and `scores` are by each proxy's label. `limit` is the most rows that a task had.
    """
    by_proxy: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in results:
        by_proxy[result.proxy][result.task] = result
    tasks = list(by_proxy[results[0].proxy])
    counted = [task for task in tasks if task in PUBLISHED_TASKS] or tasks
    # A score that is constant on a task ranks it no better than chance.
    spearman = {label: [own[task].spearman or 0.0 for task in counted] for label, own in by_proxy.items()}
    spearman = dict(sorted(spearman.items(), key=lambda pair: -fmean(pair[1])))
    standings = [
        Standing(
            label,
            fmean(values),
            min(values),
            fmean(by_proxy[label][task].regret for task in counted),
            by_proxy[label]["micro"].spearman,
            _milliseconds(list(by_proxy[label].values())),
            entrants[label].definition,
        )
        for label, values in spearman.items()
    ]
    scope = f"{len(counted)} published tasks" if counted != ["micro"] else "the bundled table alone"
    headings = ("proxy", "mean ρ", "worst ρ", "mean regret", "ρ on micro", "ms each", "definition")
    by_task = [[label, *(by_proxy[label][task].spearman for task in tasks)] for label in spearman]
    best = standings[0]
    lines = [
        f"On {scope}, {best.proxy} has the highest mean ρ: {best.mean:.3f}, and {best.worst:.3f} at worst."
    ]
    for place, rival in enumerate(standings[1:], 2):
        if place == 2 or entrants[rival.proxy].name == "params":
            columns = [(scores[best.proxy][t], scores[rival.proxy][t], accuracies[t]) for t in counted]
            lines.append(_comparison(best, rival, columns, seed))
    if any(entrant.is_fitted for entrant in entrants.values()):
        lines.append(
            "The recommended score's constants were chosen on these tables, which flatters it. "
            "docs/rankers-evidence.md gives its figures with each space left out."
        )
    if limit:
        lines.append(f"Reduced run: at most {limit:,} seeded rows of each task.")
    if cached := sum(result.from_cache for result in results):
        lines.append(f"The cache served {cached:,} scores, which the times leave out.")
    figures = ("mean", "worst", "regret", "micro")
    return Report(
        title=f"{len(standings)} proxies on {scope}",
        metrics={"tasks": len(counted)}
        | {f"{name}/{standing.proxy}": getattr(standing, name) for standing in standings for name in figures},
        tables=[
            Table("Leaderboard", headings, standings),
            Table("Spearman ρ on each task", ["proxy", *tasks], by_task, blank="undefined"),
        ],
        conclusions=lines,
        csv_files={
            "leaderboard": Table("Leaderboard", Standing._fields, standings),
            "tasks": Table("Tasks", Result._fields, results),
        },
        pictures={"leaderboard": _figure(spearman)},
    )


def _comparison(
    best: Standing, rival: Standing, tasks: Sequence[Sequence[Sequence[float]]], seed: int
) -> str:
    lead = mean_lead_interval(tasks, seed)
    if lead.low is None:
        return f"Tasks of fewer than {FEWEST_RESAMPLED_ROWS} rows cannot tell it from {rival.proxy}."
    if best.mean <= 0:
        return f"Neither it nor {rival.proxy} ranks above chance."
    return (
        f"It {OUTCOMES[lead.sign]} {rival.proxy} on these tasks: {best.mean:.3f} against {rival.mean:.3f} "
        f"(95% interval of the difference: {lead})."
    )


def _milliseconds(results: Sequence[Result]) -> float | None:
    computed = sum(result.n - result.from_cache for result in results)
    return 1000 * sum(result.scoring_seconds for result in results) / computed if computed else None


def _figure(spearman: Mapping[str, Sequence[float]]) -> Picture:
    """Draw the proxies' correlations. `spearman` has each proxy's ρ on each task, the best proxy first."""
    figure, (panel,) = panels(1)
    figure.set_size_inches(8, 1.4 + 0.32 * len(spearman))
    for place, values in enumerate(spearman.values()):
        panel.plot(values, [place] * len(values), "o", color=BLUE, alpha=0.45, markeredgewidth=0)
        panel.plot(fmean(values), place, "D", color=ORANGE)
    panel.set_yticks(range(len(spearman)), list(map(with_code_points, spearman)), parse_math=False)
    panel.invert_yaxis()
    panel.axvline(0, color="black", linewidth=0.8)
    label_axes(panel, "Spearman ρ", "")
    figure.legend(
        panel.lines[:2], ["a task", "their mean"], loc="outside upper center", ncols=2, frameon=False
    )
    return as_picture(figure, "Each proxy's rank correlation on the tasks that the mean covers.")
