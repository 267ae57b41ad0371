"""The benchmark_build task: a table of subnets with the accuracy that they inherit from a supernet."""

import logging
from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.proxies.module import ProxyModule
from vitlab.reports.benchmark import benchmark_report
from vitlab.reports.proxy import Scores
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.tasks.inputs.candidates import choose_candidates
from vitlab.tasks.inputs.supernet import TrainedSupernet
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_candidates

log = logging.getLogger(__name__)


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_candidates)
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    supernet = TrainedSupernet(config, job)
    is_sample = config.arch is None and config.benchmark.name == "none"
    candidates = choose_candidates(config, job, supernet.space() if is_sample else None)
    archs = dict.fromkeys(replace(arch, geometry=supernet.network.arch.geometry) for arch in candidates.archs)
    evaluated = supernet.images()
    module = ProxyModule(supernet.scorer(evaluated, job.path / "progress"), archs)
    job.begin()
    log.info("Measuring %s subnets from %s: %s.", f"{len(archs):,}", candidates.origin, module.scorer)
    make_trainer(job, devices, [ProgressBar("Measuring", "subnet")]).predict(module, return_predictions=False)
    timing = module.scoring_seconds, module.from_cache
    measured = Scores(module.archs, module.scores, {}, str(module.scorer), *timing)
    return benchmark_report(measured, len(evaluated.images), evaluated.split)
