"""The predictor on the rows that it was not given."""

from random import Random
from statistics import fmean

from vitlab.benchmarks.holdout import holdouts
from vitlab.benchmarks.suite import MICRO_TASK, PUBLISHED_TASKS, RankingTask
from vitlab.reports.tables import Table
from vitlab.tasks.inputs.predictors import make_predictor

TRIALS = 20
TASKS = {name: task for name, task in PUBLISHED_TASKS.items() if not task.sizes} | {"micro": MICRO_TASK}


def figures(task: RankingTask, labels: int) -> tuple[float, float, float]:
    """Mean ρ and coverage, as `+experiment=predict` gives them; and mean ρ with the accuracies shuffled."""
    measured = dict(sorted(task.accuracies().items(), key=lambda pair: pair[0].text))
    predictor, accuracies = make_predictor(list(measured)), list(measured.values())
    real = holdouts(predictor, accuracies, labels, TRIALS, seed=0)
    shuffles = (Random(trial).sample(accuracies, len(accuracies)) for trial in range(TRIALS))
    shuffled = [holdouts(predictor, values, labels, 1, seed)[0] for seed, values in enumerate(shuffles)]
    return (
        fmean(trial.spearman or 0 for trial in real),
        fmean(trial.coverage for trial in real),
        fmean(trial.spearman or 0 for trial in shuffled),
    )


def tables() -> dict[str, Table]:
    rows = [[name, labels, *figures(task, labels)] for name, task in TASKS.items() for labels in (20, 50)]
    return {
        "predictions": Table("The predictor", ["task", "labels", "spearman", "coverage", "shuffled"], rows)
    }
