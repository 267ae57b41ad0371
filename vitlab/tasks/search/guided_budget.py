"""The budget of a guided search against a table or by hand."""

from collections.abc import Sequence

from vitlab.config.search import SearchConfig
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget
from vitlab.tasks.search.plan import COUNTED, configured_budget


def counted_budget(search: SearchConfig) -> Budget:
    if search.max_latency_ms is not None:
        raise VitlabError(
            f"search.max_latency_ms does not apply to a {search.fitness}; use search.max_flops, or list "
            "only architectures that are fast enough"
        )
    return configured_budget(search, COUNTED)


def admissible_pool(archs: Sequence[Architecture], origin: str, budget: Budget) -> list[Architecture]:
    """Return the `archs` within `budget`, sorted so that the order of a file's rows changes nothing."""
    pool = sorted(filter(budget.admits, set(archs)), key=lambda arch: arch.text)
    if not pool:
        raise VitlabError(f"{origin}: no architecture meets the search's {budget}; null lifts a limit")
    return pool
