"""The proxy task: rank architectures without training them."""

import logging
from dataclasses import replace

from vitlab.config.ranking import ProxyConfig
from vitlab.config.schema import Config
from vitlab.proxies.closed_form import closed_form, has_closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.ranking import Ranking
from vitlab.proxies.recommended import DEEPEST_CHECKED, RecommendedScorer
from vitlab.reports.proxy import Measurements, Scores, proxy_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.spaces.shapes import has_blocks
from vitlab.tasks.inputs.candidates import Candidates, choose_candidates
from vitlab.tasks.inputs.ranker import with_list_ranker
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.space import scored_space
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_ranking
from vitlab.tasks.ranking.scoring import Scoring

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_ranking)
    is_sample = config.arch is None and config.benchmark.name == "none"
    candidates = choose_candidates(config, job, scored_space(config, job) if is_sample else None)
    config = with_list_ranker(config, candidates.archs, job)
    scoring = Scoring(config, job, [config.proxy])
    ranking = scoring.ranking(make_scorer(config, candidates.archs[0].geometry, job), candidates.archs)
    job.begin()
    count = f"{len(ranking.archs):,}"
    log.info("Ranking %s architectures from %s by %s.", count, candidates.origin, ranking.scorer)
    scoring.run(ranking)

    measured = None
    if candidates.accuracies is not None:
        measured = Measurements(candidates.trained, candidates.accuracies, str(candidates.target))
    caveats = _caveats(ranking, candidates)
    report = proxy_report(_scores(ranking, config.proxy), measured, candidates.origin, config.seed, caveats)
    details = {
        "proxy": str(config.proxy.definition),
        "engine": config.proxy.engine,
        "variant": getattr(config.proxy.definition, "variant", None),
        "space": candidates.space,
        "target": candidates.target,
    }
    if precision_on := getattr(ranking.scorer, "precision_on", None):
        details["precision"] = precision_on(scoring.accelerator)
    return replace(report, details={**details, **report.details})


def _scores(ranking: Ranking, proxy: ProxyConfig) -> Scores:
    definition, limits = proxy.definition, None
    is_forward = isinstance(definition, FeatureProxy) and proxy.engine == "forward"
    if is_forward and has_closed_form(definition) and has_blocks(ranking.archs[0]):
        limits = list(map(closed_form(definition), ranking.archs))
    timing = ranking.scoring_seconds, ranking.from_cache
    return Scores(ranking.archs, ranking.scores, ranking.parts, str(ranking.scorer), *timing, limits)


def _caveats(ranking: Ranking, candidates: Candidates) -> list[str]:
    lines, deepest = [], max(arch.depth for arch in ranking.archs)
    if isinstance(ranking.scorer, RecommendedScorer) and deepest > DEEPEST_CHECKED:
        lines.append(
            f"Warning: this score is untested beyond {DEEPEST_CHECKED} blocks, and values later ones only by "
            "their size. Measure a few, and use +experiment=predict."
        )
    scored, trained = candidates.archs[0].family, candidates.trained[0].family
    if candidates.accuracies is None:
        lines.append(f"Nothing was correlated: {candidates.why_no_accuracies}")
    elif scored != trained:
        lines.append(
            f"The scores are of the {scored} network, as in the paper. Parameters and FLOPs are of the "
            f"{trained} network, which the benchmark trained; docs/input-files.md says how to score that one."
        )
    return lines
