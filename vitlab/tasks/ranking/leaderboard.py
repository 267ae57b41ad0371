"""The leaderboard task: many proxies on every ranking task."""

import logging
from collections import defaultdict, deque

from vitlab.benchmarks.correlation import correlate
from vitlab.benchmarks.suite import MICRO_TASK, PUBLISHED_TASKS, RankingTask
from vitlab.config.ranking import BenchmarkConfig, ProxyConfig, SupernetConfig
from vitlab.config.schema import Config
from vitlab.errors import UnavailableError
from vitlab.proxies.ranking import Ranking
from vitlab.proxies.recommended import Recommended
from vitlab.reports.leaderboard import Entrant, Result, leaderboard_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.spaces.ranking import rank_key
from vitlab.tasks.inputs.candidates import Candidates, table_candidates
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_leaderboard
from vitlab.tasks.ranking.scoring import Scoring

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_leaderboard)
    scoring = Scoring(config, job, list(config.leaderboard.entrants.values()))
    config = config.model_copy(update={"supernet": SupernetConfig(name="auto")})
    tables = {}
    for name, task in (PUBLISHED_TASKS | {"micro": MICRO_TASK}).items():
        try:
            tables[name] = _rows(task, config, job)
        except UnavailableError as error:
            job.note(f"Warning: left out a table. {error}")
    # All are made first, so that a bad entry is refused before any work, and each is dropped after its turn.
    pending = deque(
        (label, name, scoring.ranking(make_scorer(own, table.archs[0].geometry, job), table.archs))
        for label, proxy in config.leaderboard.entrants.items()
        for own in [config.model_copy(update={"proxy": proxy})]
        for name, table in tables.items()
    )
    job.begin()
    results: list[Result] = []
    scores: dict[str, dict[str, list[float]]] = defaultdict(dict)
    while pending:
        label, name, ranking = pending.popleft()
        if not results or results[-1].proxy != label:
            log.info("Scoring %s tasks by %s.", len(tables), ranking.scorer)
        scoring.run(ranking, shows_progress=False)
        results.append(_result(label, name, ranking, tables[name]))
        scores[label][name] = ranking.scores
    accuracies = {name: table.accuracies or () for name, table in tables.items()}
    entrants = {label: _entrant(proxy) for label, proxy in config.leaderboard.entrants.items()}
    return leaderboard_report(results, entrants, scores, accuracies, config.leaderboard.limit, config.seed)


def _entrant(proxy: ProxyConfig) -> Entrant:
    engine = ", closed form" if proxy.engine == "closed_form" else ""
    return Entrant(proxy.name, f"{proxy.definition}{engine}", isinstance(proxy.definition, Recommended))


def _rows(task: RankingTask, config: Config, job: Job) -> Candidates:
    least, most = task.sizes or (None, None)
    keys = {"name": task.benchmark, "target": task.target, "min_params": least, "max_params": most}
    benchmark = BenchmarkConfig.model_validate(keys | {"limit": config.leaderboard.limit})
    own = config.model_copy(update={"benchmark": benchmark})
    table = table_candidates(own, job)
    job.inputs[task.benchmark] = job.inputs.pop("benchmark")
    return table


def _result(label: str, task: str, ranking: Ranking, table: Candidates) -> Result:
    accuracies, trained = table.accuracies or (), table.trained
    pick = min(range(len(trained)), key=lambda row: rank_key(trained[row], ranking.scores[row]))
    return Result(
        label,
        task,
        len(trained),
        *correlate(ranking.scores, accuracies),
        max(accuracies) - accuracies[pick],
        ranking.scoring_seconds,
        ranking.from_cache,
    )
