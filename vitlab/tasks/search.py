"""The search task: from a budget to the best architecture.

Whatever needs torch is imported late, so that a bad budget is refused at once.
"""

from importlib import import_module

from vitlab.config.schema import Config
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.tasks.search_plan import COUNTED, SearchPlan
from vitlab.tasks.space_choice import configured_space


def run(config: Config, job: Job) -> Report:
    config = _with_fitness(config)
    if config.search.fitness in ("table", "sheet"):
        return import_module(f"vitlab.tasks.guided_{config.search.fitness}").run(config, job)
    if config.arch is not None or (config.benchmark.name != "none" and config.search.name != "guided"):
        job.note("Warning: this search draws from the space, and reads neither arch nor benchmark.")
    if config.search.fitness == "accuracy":
        return _by_inherited_accuracy(config, job)
    plan = SearchPlan(config, configured_space(config.supernet, job), COUNTED)
    from vitlab.tasks.scorers import make_scorer
    from vitlab.tasks.search_run import run_search

    # A search rarely meets an architecture twice, and its own checkpoint lets it continue: no cache.
    prefix_bytes = config.search.prefix_memory_mb * 2**20
    return run_search(
        plan, make_scorer(config, plan.space.geometry, job, cached=False, prefix_bytes=prefix_bytes), job
    )


def _with_fitness(config: Config) -> Config:
    """`auto` is the first source of measurements that the config names."""
    if config.search.fitness != "auto":
        return config
    named = {
        "sheet": config.search.sheet,
        "accuracy": config.supernet_weights,
        "table": config.benchmark.name != "none",
    }
    fitness = next((name for name, is_named in named.items() if is_named), "proxy")
    return config.model_copy(update={"search": config.search.model_copy(update={"fitness": fitness})})


def _by_inherited_accuracy(config: Config, job: Job) -> Report:
    from vitlab.data.splits import open_split
    from vitlab.tasks.inheritance import TrainedSupernet
    from vitlab.tasks.search_run import run_search

    supernet = TrainedSupernet(config, job)
    plan = SearchPlan(config, supernet.space(), COUNTED)
    # Never the test split, whose labels must not steer a search.
    return run_search(plan, supernet.scorer(open_split(config.dataset, "val", config.seed), "val"), job)
