"""The reports of a guided search, against a table or by hand."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vitlab.reports.report import Report, Series
from vitlab.reports.search import Costs, history_table, trial_table, winner_metrics
from vitlab.reports.search_figures import history_figure
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table, accuracy_format
from vitlab.search.archive import Archive, Trial
from vitlab.search.guided import random_regret
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget


class GuidedResult(NamedTuple):
    archive: Archive  # the measured architectures
    budget: Budget
    costs: Costs
    target: str  # the name of the accuracies' column
    seconds: float

    @property
    def best(self) -> list[Trial]:
        """Return the measured architectures within the budget, the best first."""
        return [trial for trial in self.archive.best(len(self.archive)) if self.budget.admits(trial.arch)]


def table_report(result: GuidedResult, origin: str, accuracies: Sequence[float]) -> Report:
    """Return the report of a guided search on a table.

    `accuracies` are those of all the rows that the search could choose from.
    """
    report = _measured(result, f"Guided search of {len(accuracies):,} rows of {origin} with {result.budget}")
    regret, by_chance = max(accuracies) - result.best[0].score, random_regret(accuracies, len(result.archive))
    shown = accuracy_format(accuracies)
    verdict = (
        f"Its {result.target} is {shown(regret)} below the best of the {len(accuracies):,} rows. "
        f"As many random choices end {shown(by_chance)} below it on average."
    )
    return replace(
        report,
        metrics={**report.metrics, "regret": regret, "regret/random": by_chance},
        conclusions=[*report.conclusions, verdict],
    )


def sheet_report(
    result: GuidedResult, path: Path, unmeasured: Sequence[Architecture], added: int, evaluations: int
) -> Report:
    """Return the report of a guided search on the user's sheet.

    `added` of the sheet's `unmeasured` rows are new. The search ends at `evaluations` measurements.
    """
    report = _measured(result, f"Guided search by hand, in {path.name}, with {result.budget}")
    measured = len(result.archive)
    to_do = unmeasured if measured < evaluations else []
    rows = [[*(cost(arch) for cost in result.costs.values()), arch.text] for arch in to_do]
    proposals = Table("To measure next", [*result.costs, "arch"], rows, COST_FORMATS)
    if to_do:
        closing = (
            f"{measured:,} of {evaluations:,} are measured, and {added:,} proposals were added to {path}. "
            f"Fill in the blank {result.target} cells, and run the same command again."
        )
    elif measured < evaluations:
        closing = "Every candidate has been measured."
    else:
        closing = "The search is done. To go on, raise search.evaluations."
    return replace(
        report,
        tables=[*report.tables, proposals] if to_do else report.tables,
        conclusions=[*report.conclusions, closing],
        csv_files={**report.csv_files, "proposals": proposals},
        is_final=not to_do,
    )


def _measured(result: GuidedResult, title: str) -> Report:
    archive, best = result.archive, result.best
    metrics: dict[str, float] = {"evaluations": len(archive), "search_seconds": result.seconds}
    if not best:
        return Report(title, metrics)
    winner, scores = best[0], Series(result.target, [trial.score for trial in archive.trials])
    return Report(
        title,
        winner_metrics(winner, result.costs) | metrics,
        tables=[trial_table("Best architectures", best[:BEST_SHOWN], result.costs)],
        conclusions=[
            f"The best of {len(archive):,} measured has {winner.score:g}, and is in best_arch.yaml: "
            f"{winner.arch.text}"
        ],
        csv_files={"history": history_table(archive, result.costs)},
        pictures={"history": history_figure(scores, None)},
        details={"fitness": result.target, "best_arch": winner.arch.text},
    )
