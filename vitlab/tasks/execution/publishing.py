"""A task's report to the run folder, the terminal and W&B."""

import logging
import math

from vitlab.config.schema import Config
from vitlab.reports.page import render_page
from vitlab.reports.report import Report
from vitlab.reports.tables import Table, as_text, write_csv
from vitlab.runtime.job import Job
from vitlab.runtime.provenance import hardware, versions
from vitlab.storage.atomic import write_bytes, write_text

log = logging.getLogger(__name__)


def publish(report: Report, config: Config, job: Job) -> None:
    metrics = {
        name: None if value is None or not math.isfinite(value) else value
        for name, value in report.metrics.items()
    }
    provenance = {
        "seed": config.seed,
        "versions": versions(),
        "hardware": hardware() | {"device": job.device},
        "inputs": job.inputs,
    }
    figures = {name: job.path / f"{name}.png" for name in report.pictures}
    job.folder.check_free(
        [*(f"{name}.csv" for name in report.csv_files), *(f"{name}.png" for name in figures)]
    )
    for name, table in report.csv_files.items():
        write_csv(job.path / f"{name}.csv", table)
    if config.logger.name == "csv":
        write_csv(job.path / "metrics.csv", Table("", list(metrics), [list(metrics.values())]))
    log.info("\n%s", "\n\n".join([*map(as_text, report.tables), "\n".join(report.conclusions)]))
    for name, picture in report.pictures.items():
        write_bytes(figures[name], picture.png)
    appendices = {"Metrics": metrics, "Config": job.spec.config, "Provenance": provenance}
    write_text(job.path / "report.html", render_page(report, job.notes, appendices))
    result = {
        "task": config.task.name,
        "metrics": metrics,
        "details": dict(report.details),
        "conclusions": list(report.conclusions),
        "notes": job.notes,
        "provenance": provenance,
    }
    if report.is_final:
        job.folder.write_result(result)
    log.info("Report: %s", job.path / "report.html")
    if job.logger is not None:
        job.logger.log_metrics({name: value for name, value in metrics.items() if value is not None})
        job.logger.finalize("success")
    if job.wandb:
        tables = {name: (table.columns, table.rows) for name, table in report.csv_files.items()}
        job.wandb.log_results(metrics, tables, figures)
