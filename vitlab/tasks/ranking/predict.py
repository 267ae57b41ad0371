"""The predict task: rank architectures from a few measured ones, and check that on rows held out."""

import time
from collections.abc import Sequence

import numpy as np
from scipy import stats

from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.benchmarks.correlation import FEWEST_ROWS
from vitlab.benchmarks.holdout import holdouts
from vitlab.benchmarks.predictor import FEWEST_LABELS, check_labels
from vitlab.config.ranking import Selection
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.predict import Check, Forecast, predict_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture
from vitlab.storage.places import located
from vitlab.tasks.inputs.candidates import Candidates, listed_candidates, sample, table_candidates
from vitlab.tasks.inputs.predictors import check_predictable, make_predictor
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.space import space_named
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_predict
from vitlab.tasks.ranking.scoring import Scoring

CHECKED_SHARE = 0.8  # of a table too short for predict.labels


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_predict)
    if config.benchmark.name == "none":
        raise VitlabError(
            "benchmark: the predictor needs measurements; give benchmark=file benchmark.path=FILE"
        )
    table = table_candidates(config, job, keep_unmeasured=True)
    # Sorted, so that the order of a file's rows cannot change the draws.
    measured = dict(
        sorted(zip(table.archs, table.accuracies or (), strict=True), key=lambda row: row[0].text)
    )
    accuracies = list(measured.values())
    with located(table.origin):
        check_labels(accuracies)
    others = [arch for arch in dict.fromkeys(_unmeasured(table, config, job)) if arch not in measured]
    check_predictable(archs := [*measured, *others], f"{table.origin} and the candidates")
    labels = _labels_for_check(config.predict.labels, len(measured), bool(others), job)
    columns = [_proxy_ranks(archs, config, job)] if config.predict.use_proxy else []
    if not columns:
        job.begin()

    start, predictor = time.perf_counter(), make_predictor(archs, *columns)
    trials = holdouts(predictor, accuracies, labels, config.predict.trials, config.seed) if labels else []
    forecast = None
    if others:
        posterior, rest = predictor.fit(range(len(measured)), accuracies), slice(len(measured), None)
        low, high = posterior.interval()
        forecast = Forecast(others, posterior.mean[rest], low[rest], high[rest])
        write_architecture(job.path / "best_arch.yaml", others[forecast.order[0]])
    check = Check(labels, config.predict.trials if labels else 0, trials)
    seconds, target = time.perf_counter() - start, str(table.target)
    return predict_report(
        measured, check, forecast, seconds, origin=table.origin, space=table.space, target=target
    )


def _unmeasured(table: Candidates, config: Config, job: Job) -> list[Architecture]:
    archs = list(table.unmeasured)
    if config.arch is not None:
        archs += listed_candidates(config.arch, config, job).archs
    if count := config.predict.sample:
        sizes = config.predict.model_dump(include={"min_params", "max_params"})
        space = space_named(table.space, table.origin, config.supernet, job)
        with located("predict"):
            archs += sample(space, Selection(limit=count, **sizes), config.seed, job, {*table.archs})
    return archs


def _labels_for_check(asked: int, rows: int, has_candidates: bool, job: Job) -> int:
    """Return how many rows a trial is given, or 0 if too few would be left to check it on."""
    if asked < FEWEST_LABELS:
        raise VitlabError(f"predict.labels={asked} is too few; the predictor needs at least {FEWEST_LABELS}")
    if asked + FEWEST_ROWS <= rows:
        return asked
    if not has_candidates:
        most = rows - FEWEST_ROWS
        lower = f"lower it to at most {most:,}, or " if most >= FEWEST_LABELS else ""
        raise VitlabError(
            f"predict.labels={asked:,} leaves too few of the {rows:,} measured rows to rank; "
            f"{lower}name candidates with arch=FILE, predict.sample=N or rows whose accuracy is blank"
        )
    labels = min(int(CHECKED_SHARE * rows), rows - FEWEST_ROWS)
    if labels < FEWEST_LABELS:
        return 0
    job.note(f"The table has only {rows:,} measured rows, so each trial is given {labels:,} of them.")
    return labels


def _proxy_ranks(archs: Sequence[Architecture], config: Config, job: Job) -> np.ndarray:
    """Return the ranks of the configured proxy's scores. Begins the job once the proxy's inputs pass."""
    one_device = config.trainer.model_copy(update={"devices": 1})
    scoring = Scoring(config.model_copy(update={"trainer": one_device}), job, [config.proxy])
    ranking = scoring.ranking(make_scorer(config, archs[0].geometry, job), archs)
    job.note(f"The predictor also sees {ranking.scorer}.")
    job.begin()
    scoring.run(ranking)
    return stats.rankdata(np.where(np.isfinite(ranking.scores), ranking.scores, -np.inf))
