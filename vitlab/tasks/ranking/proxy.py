"""The proxy task: rank architectures without training them."""

import logging

from vitlab.config.schema import Config
from vitlab.proxies.module import ProxyModule
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.tasks.inputs.candidates import choose_candidates
from vitlab.tasks.inputs.ranker import with_list_ranker
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_ranking
from vitlab.tasks.ranking.proxy_report import proxy_report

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
    return proxy_report(module, candidates, config)
