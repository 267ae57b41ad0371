"""The architectures that a proxy run ranks: a table's rows, a user's list, or a sample of a space."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from random import Random

from vitlab.benchmarks.published import table_path
from vitlab.benchmarks.reading import read_table
from vitlab.config.ranking import Selection
from vitlab.config.schema import Config
from vitlab.errors import UnavailableError, VitlabError
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import ENUMERABLE, Budget, admissible_draws, optional_limit
from vitlab.spaces.costs import count_params
from vitlab.spaces.registry import families
from vitlab.spaces.space import Space
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.tasks.inputs.architectures import given_archs
from vitlab.tasks.inputs.space import configured_space, place_in_space


@dataclass(frozen=True)
class Candidates:
    archs: Sequence[Architecture]
    origin: str  # in words
    space: str | None
    accuracies: Sequence[float] | None = None
    target: str | None = None
    why_no_accuracies: str = "there is no accuracy table (see the benchmark group)"
    unmeasured: Sequence[Architecture] = ()  # a table's rows without an accuracy, where they were asked for

    @property
    def trained(self) -> Sequence[Architecture]:
        """The networks that reached the accuracies. A benchmark may train its own for the same genes."""
        for family in families().values():
            if self.target in family.trained_targets:
                with suppress(VitlabError):  # a user's table may share the column's name and nothing else
                    return list(map(family.adopt, self.archs))
        return self.archs


def choose_candidates(config: Config, job: Job, space: Space | None = None) -> Candidates:
    """Return those of `arch`, of the benchmark, or else a sample of `space` or of the configured one."""
    benchmark = config.benchmark
    if config.arch is not None:
        return listed_candidates(config.arch, config, job)
    if benchmark.name == "none":
        return sampled_candidates(benchmark, config, job, space)
    try:
        return table_candidates(config, job)
    except UnavailableError as error:
        if benchmark.fallback is None or benchmark.target is not None:
            raise
        asked = benchmark.model_dump(include=set(Selection.model_fields), exclude_none=True)
        drawn = sampled_candidates(benchmark.fallback.model_copy(update=asked), config, job)
        return Candidates(drawn.archs, drawn.origin, drawn.space, why_no_accuracies=str(error))


def _params_budget(selection: Selection) -> Budget:
    return Budget(optional_limit("params", count_params, selection.min_params, selection.max_params))


def sample(
    space: Space, selection: Selection, seed: int, job: Job, known: Container[Architecture] = ()
) -> list[Architecture]:
    """Return a seeded sample of `space` that leaves out, and does not count, those that are `known`."""
    budget, limit = _params_budget(selection), selection.limit
    budget.check(space)
    draws = admissible_draws(space, budget, Random(seed))
    if (first := next(draws, None)) is None:
        raise budget.refusal(space, f"random draws found no architecture with {budget}")
    archs = list(islice((arch for arch in chain([first], draws) if arch not in known), limit))
    if limit and len(archs) < limit:
        job.note(f"Only {len(archs):,} of the {limit:,} architectures asked for were found.")
    return archs


def sampled_candidates(
    selection: Selection, config: Config, job: Job, space: Space | None = None
) -> Candidates:
    space, budget = space or configured_space(config.supernet, job), _params_budget(selection)
    if selection.limit is None and space.size > ENUMERABLE:
        raise VitlabError(
            f"benchmark.limit: {space.name} has {space.size:,} architectures; say how many to rank"
        )
    with located("benchmark"):
        archs = sample(space, selection, config.seed, job)
    within = f" with {budget}" if budget.limits else ""
    return Candidates(archs, f"a seeded sample of {space.name}{within}", space.name)


def _selected_rows(archs: Sequence[Architecture], source: object, config: Config, job: Job) -> list[int]:
    budget, limit = _params_budget(config.benchmark), config.benchmark.limit
    rows = [row for row, arch in enumerate(archs) if budget.admits(arch)]
    if not rows:
        sizes = [count_params(arch) for arch in archs]
        raise VitlabError(
            f"{source}: no row meets the benchmark's {budget}; "
            f"its rows have {min(sizes):,} to {max(sizes):,} parameters, and null lifts a limit"
        )
    if len(rows) < len(archs):
        job.note(f"{len(rows):,} of {len(archs):,} rows meet {budget}.")
    if limit is not None and limit < len(rows):
        job.note(f"Reduced run: a seeded sample of {limit:,} of {len(rows):,} rows.")
        return sorted(Random(config.seed).sample(rows, limit))
    return rows


def table_candidates(config: Config, job: Job, *, keep_unmeasured: bool = False) -> Candidates:
    benchmark = config.benchmark
    path = user_path(benchmark.path) if benchmark.path else table_path(benchmark.name)
    table = read_table(path, benchmark.target, keep_unmeasured=keep_unmeasured)
    job.record_input("benchmark", path)
    job.note(*table.notes)
    with located(path):
        archs, space = place_in_space(table.archs + table.unmeasured, config.supernet, job)
    rows = _selected_rows(archs, path, config, job)
    measured = [row for row in rows if row < len(table.archs)]
    return Candidates(
        [archs[row] for row in measured],
        path.name if benchmark.path else benchmark.name,
        space,
        [table.accuracies[row] for row in measured],
        table.target,
        unmeasured=[archs[row] for row in rows[len(measured) :]],
    )


def listed_candidates(source: str, config: Config, job: Job) -> Candidates:
    archs = given_archs(source, job)
    with located(source):
        archs, space = place_in_space(archs, config.supernet, job)
    return Candidates(archs, "arch", space, why_no_accuracies="arch lists architectures without accuracies")
