"""The search task: from a budget to the best architecture.

Whatever needs torch is imported late, so that a bad budget is refused at once.
"""

from vitlab.config.schema import Config
from vitlab.reports.report import Report
from vitlab.runtime.importing import import_large
from vitlab.runtime.job import Job
from vitlab.spaces.space import largest_geometry
from vitlab.tasks.inputs.ranker import with_search_ranker
from vitlab.tasks.inputs.scorers import make_scorer
from vitlab.tasks.inputs.space import scored_space
from vitlab.tasks.inputs.unread_settings import refuse_unread_settings, unread_by_search
from vitlab.tasks.search.plan import COUNTED, SearchPlan, search_fitness


def run(config: Config, job: Job) -> Report:
    refuse_unread_settings(config, job, unread_by_search)
    search = config.search.model_copy(update={"fitness": search_fitness(config)})
    config = config.model_copy(update={"search": search})
    if config.search.fitness in ("table", "sheet"):
        return import_large(f"vitlab.tasks.search.guided_{config.search.fitness}").run(config, job)
    if config.search.fitness == "accuracy":
        return _by_inherited_accuracy(config, job)
    space = scored_space(config, job)
    config = with_search_ranker(config, space, job)
    plan = SearchPlan(config, space, COUNTED)
    import_large("lightning")
    from vitlab.tasks.search.running import run_search

    # A search rarely meets an architecture twice, and its own checkpoint lets it continue: no cache.
    prefix_bytes = config.search.prefix_memory_mb * 2**20
    return run_search(
        plan, make_scorer(config, largest_geometry(space), job, cached=False, prefix_bytes=prefix_bytes), job
    )


def _by_inherited_accuracy(config: Config, job: Job) -> Report:
    import_large("lightning")
    from vitlab.tasks.inputs.supernet import TrainedSupernet
    from vitlab.tasks.search.running import run_search

    supernet = TrainedSupernet(config, job)
    plan = SearchPlan(config, supernet.space(), COUNTED)
    # Never the test split, whose labels must not steer a search.
    return run_search(plan, supernet.scorer(supernet.images("val")), job)
