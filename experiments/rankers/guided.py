"""Guided search against whole tables."""

from collections.abc import Iterable
from random import Random
from statistics import fmean

from scipy.stats import sem

from experiments.rankers.predictions import TASKS
from vitlab.benchmarks.suite import RankingTask
from vitlab.reports.tables import Table
from vitlab.search.archive import Archive
from vitlab.search.guided import GuidedSearch, random_regret
from vitlab.tasks.inputs.predictors import make_predictor

MEASUREMENTS, SEEDS = 30, 20


def regrets(task: RankingTask, seeds: Iterable[int] = range(SEEDS)) -> list[float]:
    """As `+experiment=search_guided seed=N` gives them."""
    accuracies, found = task.accuracies(), []
    strategy = GuidedSearch(sorted(accuracies, key=lambda arch: arch.text), make_predictor)
    for seed in seeds:
        archive, rng = Archive(), Random(seed)
        while len(archive) < MEASUREMENTS:
            archs = strategy.ask(archive, rng)
            archive.add_generation(archs, [accuracies[arch] for arch in archs])
        found.append(max(accuracies.values()) - archive.best(1)[0].score)
    return found


def tables() -> dict[str, Table]:
    rows = []
    for name in ("tiny", "small", "base", "micro"):
        found, accuracies = regrets(TASKS[name]), list(TASKS[name].accuracies().values())
        rows.append([name, fmean(found), float(sem(found)), random_regret(accuracies, MEASUREMENTS)])
    title = f"Points below the best after {MEASUREMENTS} measurements"
    return {"guided": Table(title, ["task", "guided", "standard_error", "random"], rows)}
