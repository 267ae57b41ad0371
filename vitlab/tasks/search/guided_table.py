"""Guided search against a table, which reveals a row's accuracy only when the search asks for it."""

from dataclasses import replace

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.search.guided import GuidedSearch, random_regret
from vitlab.search.module import SearchModule
from vitlab.tasks.inputs.candidates import table_candidates
from vitlab.tasks.inputs.predictors import make_predictor
from vitlab.tasks.search.guided_budget import admissible_pool, counted_budget
from vitlab.tasks.search.guided_report import measured_report


def run(config: Config, job: Job) -> Report:
    if config.benchmark.name == "none":
        raise VitlabError("search.fitness=table needs one: name it with benchmark=")
    search, budget, table = config.search, counted_budget(config.search), table_candidates(config, job)
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    accuracies = dict(zip(table.archs, table.accuracies or (), strict=True))
    pool = admissible_pool(table.archs, table.origin, budget)
    module = SearchModule(
        GuidedSearch(pool, make_predictor, batch=search.batch or 1),
        lambda archs, device: [accuracies[arch] for arch in archs],
        min(search.evaluations, len(pool)),
        seed=config.seed,
        checkpoint=job.path / "search.json",
    )
    job.begin()
    make_trainer(job, devices, [ProgressBar("Searching", "arch")], max_epochs=1).fit(module)
    if not job.is_main:
        return Report("", {})
    title = f"Guided search of {len(pool):,} rows of {table.origin} with {budget}"
    report = measured_report(title, module.archive, budget, str(table.target), module.search_seconds, job)
    values = [accuracies[arch] for arch in pool]
    regret, by_chance = max(values) - accuracies[module.best], random_regret(values, len(module.archive))
    verdict = (
        f"That is {regret:.3f} points below the best of the {len(pool):,} rows. "
        f"As many random choices end {by_chance:.3f} below it on average."
    )
    return replace(
        report,
        metrics={**report.metrics, "regret": regret, "regret/random": by_chance},
        conclusions=[*report.conclusions, verdict],
    )
