"""The proxy task: rank architectures without training them."""

import logging
from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.proxies.closed_form import closed_form, has_closed_form
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.module import ProxyModule
from vitlab.proxies.recommended import DEEPEST_CHECKED, RecommendedScorer
from vitlab.reports.proxy import Measurements, Scores, proxy_report
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.spaces.shapes import has_blocks
from vitlab.tasks.inputs.candidates import Candidates, choose_candidates
from vitlab.tasks.inputs.ranker import with_list_ranker
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_ranking

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_ranking)
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    candidates = choose_candidates(config, job)
    config = with_list_ranker(config, candidates.archs, job)
    module = ProxyModule(make_scorer(config, candidates.archs[0].geometry, job), candidates.archs)
    job.begin()
    log.info(
        "Ranking %s architectures from %s by %s.", f"{len(module.archs):,}", candidates.origin, module.scorer
    )
    make_trainer(job, devices, [ProgressBar("Scoring", "arch")]).predict(module, return_predictions=False)

    measured = None
    if candidates.accuracies is not None:
        measured = Measurements(candidates.trained, candidates.accuracies, str(candidates.target))
    caveats = _caveats(module, candidates)
    report = proxy_report(_scores(module), measured, candidates.origin, config.seed, caveats)
    details = {
        "proxy": str(config.proxy.definition),
        "engine": config.proxy.engine,
        "variant": getattr(config.proxy.definition, "variant", None),
        "space": candidates.space,
        "target": candidates.target,
    }
    return replace(report, details={**details, **report.details})


def _scores(module: ProxyModule) -> Scores:
    scorer, limits = module.scorer, None
    if isinstance(scorer, ForwardScorer) and has_closed_form(scorer.proxy) and has_blocks(module.archs[0]):
        limits = list(map(closed_form(scorer.proxy), module.archs))
    timing = module.scoring_seconds, module.from_cache
    return Scores(module.archs, module.scores, module.parts, str(scorer), *timing, limits)


def _caveats(module: ProxyModule, candidates: Candidates) -> list[str]:
    lines = []
    if isinstance(module.scorer, RecommendedScorer) and max(a.depth for a in module.archs) > DEEPEST_CHECKED:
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
