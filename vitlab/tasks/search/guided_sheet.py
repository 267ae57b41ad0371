"""Guided search by hand: each command reads the sheet's measurements and adds what to measure next.

The sheet is the search's whole state, so a round may come days after the last, on another machine.
"""

import time
from dataclasses import replace
from pathlib import Path
from random import Random

from vitlab.benchmarks.architecture_files import write_architecture
from vitlab.benchmarks.predictor import FEWEST_LABELS
from vitlab.benchmarks.sheets import add_to_sheet, read_sheet
from vitlab.benchmarks.table import AccuracyTable
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.reports.guided import GuidedResult, sheet_report
from vitlab.reports.report import Report
from vitlab.runtime.job import Job
from vitlab.search.archive import Archive, Trial
from vitlab.search.guided import GuidedSearch
from vitlab.spaces.budget import Budget
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.tasks.inputs.candidates import listed_candidates
from vitlab.tasks.inputs.predictors import check_predictable, make_predictor
from vitlab.tasks.inputs.space import place_in_space, space_named
from vitlab.tasks.search.guided_budget import admissible_pool, counted_budget
from vitlab.tasks.search.plan import COUNTED, SearchPlan


def run(config: Config, job: Job) -> Report:
    search, budget, start = config.search, counted_budget(config.search), time.perf_counter()
    path = user_path(str(search.sheet))
    table, space = _read_sheet(path, config, job)
    measured, waiting = dict(zip(table.archs, table.accuracies, strict=True)), table.unmeasured
    strategy = _strategy(config, space, budget, job)
    check_predictable([*measured, *waiting, strategy.pool[0]], f"{path} and the candidates")
    wanted = min(search.batch or FEWEST_LABELS, search.evaluations - len(measured)) - len(waiting)
    rng = Random(f"{config.seed} {len(measured) + len(waiting)}")
    by_text = dict(sorted(measured.items(), key=lambda pair: pair[0].text))  # people sort their sheets
    proposals = strategy.propose(by_text, waiting, wanted, rng) if wanted > 0 else []
    job.begin()
    if proposals:
        add_to_sheet(path, proposals, table.target)

    archive = Archive(Trial(arch, accuracy, row) for row, (arch, accuracy) in enumerate(measured.items()))
    result = GuidedResult(archive, budget, COUNTED, table.target, time.perf_counter() - start)
    if result.best:
        write_architecture(job.path / "best_arch.yaml", result.best[0].arch)
    return sheet_report(result, path, [*waiting, *proposals], len(proposals), search.evaluations)


def _read_sheet(path: Path, config: Config, job: Job) -> tuple[AccuracyTable, str | None]:
    """Return the sheet's table, and the name of the space that its architectures belong to."""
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
