"""One table for all the jobs of a sweep."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vitlab.reports.tables import Table, as_text, write_csv
from vitlab.runtime.job import JobSpec
from vitlab.runtime.run_folder import RESULT_FILE, read_record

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
log = logging.getLogger(__name__)


def swept_settings(jobs: Sequence[JobSpec]) -> list[dict[str, str]]:
    """Each job's overrides, without those that all share."""
    settings = [
        {
            key.lstrip("+~"): value.strip("\"'")
            for key, _, value in (item.partition("=") for item in job.overrides)
        }
        for job in jobs
    ]
    swept = [key for key in _keys(settings) if len({setting.get(key) for setting in settings}) > 1]
    return [{key: setting.get(key, "") for key in swept} for setting in settings]


def summarise_sweep(folder: Path, jobs: Sequence[JobSpec], failed: Sequence[JobSpec]) -> None:
    results = [None if job in failed else read_record(Path(job.folder) / RESULT_FILE) for job in jobs]
    metrics: list[dict[str, Any]] = [result["metrics"] if result else {} for result in results]
    if len(failed) == len(jobs):
        return
    settings = swept_settings(jobs)

    def table(names: list[str]) -> Table:
        rows = [
            [
                Path(job.folder).name,
                *setting.values(),
                *map(values.get, names),
                "done" if result else "failed" if job in failed else "waiting",
            ]
            for job, setting, values, result in zip(jobs, settings, metrics, results, strict=True)
        ]
        return Table("Sweep summary", ["job", *settings[0], *names, "status"], rows)

    write_csv(folder / "summary.csv", table(_keys(metrics)))
    headline = [name for name in HEADLINE_METRICS if name in _keys(metrics)]
    log.info("\n%s\n\nSummary: %s", as_text(table(headline or _keys(metrics))), folder / "summary.csv")


def _keys(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))
