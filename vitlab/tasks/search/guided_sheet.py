"""Guided search by hand: each command reads the sheet's measurements and adds what to measure next.

The sheet is the search's whole state, so a round may come days after the last, on another machine.
"""

import time
from dataclasses import replace
from pathlib import Path
from random import Random

from vitlab.benchmarks.predictor import FEWEST_LABELS
from vitlab.benchmarks.sheets import add_to_sheet, read_sheet
from vitlab.benchmarks.table import AccuracyTable
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.report import Report
from vitlab.reports.tables import Table
from vitlab.runtime.job import Job
from vitlab.search.archive import Archive, Trial
from vitlab.search.guided import GuidedSearch
from vitlab.spaces.budget import Budget
from vitlab.spaces.counts import short_count
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.tasks.inputs.candidates import listed_candidates
from vitlab.tasks.inputs.predictors import check_one_family, make_predictor
from vitlab.tasks.inputs.space import place_in_space, space_named
from vitlab.tasks.search.guided_budget import admissible_pool, counted_budget
from vitlab.tasks.search.guided_report import measured_report
from vitlab.tasks.search.plan import COUNTED, SearchPlan


def run(config: Config, job: Job) -> Report:
    search, budget, start = config.search, counted_budget(config.search), time.perf_counter()
    path = user_path(str(search.sheet))
    table, space = _read_sheet(path, config, job)
    measured, waiting = dict(zip(table.archs, table.accuracies, strict=True)), table.unmeasured
    strategy = _strategy(config, space, budget, job)
    check_one_family([*measured, *waiting, strategy.pool[0]], f"{path} and the candidates")
    wanted = min(search.batch or FEWEST_LABELS, search.evaluations - len(measured)) - len(waiting)
    rng = Random(f"{config.seed} {len(measured) + len(waiting)}")
    by_text = dict(sorted(measured.items(), key=lambda pair: pair[0].text))  # people sort their sheets
    proposals = strategy.propose(by_text, waiting, wanted, rng) if wanted > 0 else []
    job.begin()
    if proposals:
        add_to_sheet(path, proposals, table.target)

    archive = Archive(Trial(arch, accuracy, row) for row, (arch, accuracy) in enumerate(measured.items()))
    title = f"Guided search by hand, in {path.name}, with {budget}"
    report = measured_report(title, archive, budget, table.target, time.perf_counter() - start, job)
    to_do = [*waiting, *proposals] if len(measured) < search.evaluations else []
    rows = [[*(cost(arch) for cost in COUNTED.values()), arch.text] for arch in to_do]
    next_ones = Table("To measure next", [*COUNTED, "arch"], rows, dict.fromkeys(COUNTED, short_count))
    if to_do:
        closing = (
            f"{len(measured):,} of {search.evaluations:,} are measured, and {len(proposals):,} proposals "
            f"were added to {path}. Fill in the blank {table.target} cells, and run the same command again."
        )
    elif len(measured) < search.evaluations:
        closing = "Every candidate has been measured."
    else:
        closing = "The search is done. To go on, raise search.evaluations."
    return replace(
        report,
        tables=[*report.tables, *[next_ones] * bool(to_do)],
        conclusions=[*report.conclusions, closing],
        csv_files={**report.csv_files, "proposals": next_ones},
        is_final=not to_do,
    )


def _read_sheet(path: Path, config: Config, job: Job) -> tuple[AccuracyTable, str | None]:
    """With the name of the space that its architectures belong to."""
    if job.folder.would_replace(path):
        raise VitlabError(f"search.sheet: the run writes a {path.name} of its own there; choose another name")
    if path.exists():
        job.record_input("sheet", path, may_change=True)
    table = read_sheet(path, config.benchmark.target)
    job.note(*table.notes)
    if not (archs := table.archs + table.unmeasured):
        return table, config.supernet.fallback
    with located(path):
        placed, space = place_in_space(archs, config.supernet, job)
    count = len(table.archs)
    return replace(table, archs=tuple(placed[:count]), unmeasured=tuple(placed[count:])), space


def _strategy(config: Config, space: str | None, budget: Budget, job: Job) -> GuidedSearch:
    if config.arch is None:
        return SearchPlan(
            config, space_named(space, config.search.sheet, config.supernet, job), COUNTED
        ).guided()
    listed = listed_candidates(config.arch, config, job).archs
    return GuidedSearch(admissible_pool(listed, config.arch, budget), make_predictor)
