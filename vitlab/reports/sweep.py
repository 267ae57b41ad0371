"""One table for all the jobs of a sweep."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vitlab.reports.tables import Table

# The terminal shows these where a task has them; the file has every metric.
HEADLINE_METRICS = (
    "n",
    "spearman",
    "kendall",
    "spearman/params",
    "coverage",
    "regret",
    "scoring_seconds",
    "from_cache",
    "score",
    "top1",
    "top5",
    "gain",
    "gain_low",
    "gain_high",
    "params",
    "flops",
    "evaluations",
    "search_seconds",
    "exact_gap_percent",
)


class SweepJob(NamedTuple):
    name: str
    overrides: Sequence[str]
    metrics: Mapping[str, Any] | None  # None: it has no result
    has_failed: bool


def sweep_tables(jobs: Sequence[SweepJob]) -> tuple[Table, Table]:
    """Return a table with every metric, and one with the headline metrics."""
    settings = [dict(map(_setting, job.overrides)) for job in jobs]
    swept = [key for key in _keys(settings) if len({setting.get(key) for setting in settings}) > 1]
    metrics = _keys([job.metrics or {} for job in jobs])

    def table(names: list[str]) -> Table:
        rows = [
            [
                job.name,
                *(setting.get(key, "") for key in swept),
                *map((job.metrics or {}).get, names),
                "failed" if job.has_failed else "waiting" if job.metrics is None else "done",
            ]
            for job, setting in zip(jobs, settings, strict=True)
        ]
        return Table("Sweep summary", ["job", *swept, *names, "status"], rows)

    return table(metrics), table([name for name in HEADLINE_METRICS if name in metrics] or metrics)


def _setting(override: str) -> tuple[str, str]:
    key, _, value = override.partition("=")
    return key.lstrip("+~"), value.strip("\"'")


def _keys(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))
