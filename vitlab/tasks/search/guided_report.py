"""The report of a guided search against a table or by hand."""

from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.reports.figures import Series
from vitlab.reports.report import Report
from vitlab.reports.search_figures import history_figure
from vitlab.reports.tables import BEST_SHOWN
from vitlab.runtime.job import Job
from vitlab.search.archive import Archive
from vitlab.spaces.budget import Budget
from vitlab.tasks.search.plan import COUNTED
from vitlab.tasks.search.report import trial_table


def measured_report(
    title: str, archive: Archive, budget: Budget, target: str, seconds: float, job: Job
) -> Report:
    """It writes best_arch.yaml, once there is a measurement within the budget."""
    best = [trial for trial in archive.best(len(archive)) if budget.admits(trial.arch)]
    metrics: dict[str, float] = {"evaluations": len(archive), "search_seconds": seconds}
    if not best:
        return Report(title, metrics)
    winner, trials = best[0], archive.trials
    write_architecture(job.path / "best_arch.yaml", winner.arch)
    history = trial_table("History", trials, COUNTED, generation=[trial.generation for trial in trials])
    return Report(
        title,
        {"score": winner.score, **{name: cost(winner.arch) for name, cost in COUNTED.items()}, **metrics},
        tables=[trial_table("Best architectures", best[:BEST_SHOWN], COUNTED)],
        conclusions=[
            f"The best of {len(archive):,} measured has {winner.score:g}, and is in best_arch.yaml: "
            f"{winner.arch.text}"
        ],
        csv_files={"history": history},
        pictures={"history": history_figure(Series(target, [trial.score for trial in trials]), None)},
        details={"fitness": target, "best_arch": winner.arch.text},
    )
