"""Runs a planned search and writes its architectures."""

import logging
import math
from dataclasses import replace

from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.proxies.scorer import Scorer
from vitlab.reports.report import Report
from vitlab.reports.search import SearchResult, search_report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.search.archive import Trial
from vitlab.search.latency_check import LatencyCheck
from vitlab.search.module import SearchModule
from vitlab.search.strategies import pareto_front
from vitlab.spaces.space import representatives
from vitlab.tasks.search.latency_table import LatencyTable
from vitlab.tasks.search.plan import SearchPlan
from vitlab.tasks.search.winner import add_faster_optima, choose_winner

log = logging.getLogger(__name__)


def run_search(plan: SearchPlan, score: Scorer, job: Job) -> Report:
    config, search = plan.config, plan.search
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    score.prepare(representatives(plan.space))
    latency = None
    if search.needs_latency and job.is_main:  # the other processes only score
        latency = LatencyTable(plan.space, search, devices, job, cached=config.proxy.cache)
        plan = replace(plan, costs={**plan.costs, "latency_ms": latency.predict})
    evaluations = 1 if search.name == "exact" else search.evaluations
    module = SearchModule(
        plan.strategy(),
        score,
        evaluations,
        seed=config.seed,
        generations_per_epoch=1,
        checkpoint=job.path / "search.json",
    )
    job.note(*plan.warnings())
    job.begin()
    if latency:
        latency.save()
    log.info("Searching %s with %s: %s, on %s.", plan.space.name, plan.budget, search.name, score)
    trainer = make_trainer(job, devices, [ProgressBar("Searching", "arch")], max_epochs=-1)
    trainer.fit(module)
    if not job.is_main:
        return Report("", {})

    device, check = trainer.strategy.root_device, None
    if latency:
        check = LatencyCheck(search.max_latency_ms or math.inf, latency.predict, latency.measure)
        if search.name == "exact":
            add_faster_optima(plan, module.archive, check, lambda archs: score(archs, device))
    winner, front = choose_winner(module.archive, check), []
    if search.name == "pareto":
        limited = check if search.max_latency_ms else None
        front = pareto_front(
            module.archive, plan.costs[search.cost], lambda arch: not limited or limited.keeps_limit(arch)
        )
    files = {f"pareto/{index:03d}.yaml": trial for index, trial in enumerate(front)}
    for stale in (job.path / "pareto").glob("[0-9][0-9][0-9].yaml"):  # of a run that was killed just here
        stale.unlink()
    for name, trial in {"best_arch.yaml": winner, **files}.items():
        write_architecture(job.path / name, trial.arch)
    exact = None
    if search.name != "exact" and (arch := plan.exact_optimum()):
        exact = Trial(arch, score([arch], device)[0], generation=0)
    result = SearchResult(
        space=plan.space.name,
        strategy=search.name,
        budget=plan.budget,
        costs=plan.costs,
        fitness=str(score),
        is_accuracy=search.fitness != "proxy",
        archive=module.archive,
        evaluations=evaluations,
        seconds=module.search_seconds,
        winner=winner,
        front=files,
        front_cost=search.cost,
        closed_form=plan.closed_form,
        exact=exact,
        latency=(check, latency.setting) if check and latency else None,
    )
    return search_report(result)
