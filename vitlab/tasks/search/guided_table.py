"""Guided search against a table, which reveals a row's accuracy only when the search asks for it."""

from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.guided import GuidedResult, table_report
from vitlab.reports.report import Report
from vitlab.runtime.devices import choose_devices
from vitlab.runtime.job import Job
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.search.guided import GuidedSearch
from vitlab.search.module import SearchModule
from vitlab.tasks.inputs.candidates import table_candidates
from vitlab.tasks.inputs.predictors import check_predictable, make_predictor
from vitlab.tasks.search.guided_budget import admissible_pool, counted_budget
from vitlab.tasks.search.plan import COUNTED


def run(config: Config, job: Job) -> Report:
    if config.benchmark.name == "none":
        raise VitlabError("search.fitness=table needs one: name it with benchmark=")
    search, budget, table = config.search, counted_budget(config.search), table_candidates(config, job)
    devices = choose_devices(config.trainer.accelerator, config.trainer.devices)
    accuracies = dict(zip(table.archs, table.accuracies or (), strict=True))
    pool = admissible_pool(table.archs, table.origin, budget)
    check_predictable(pool, f"the rows of {table.origin}")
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
    result = GuidedResult(module.archive, budget, COUNTED, str(table.target), module.search_seconds)
    write_architecture(job.path / "best_arch.yaml", result.best[0].arch)
    return table_report(result, table.origin, [accuracies[arch] for arch in pool])
