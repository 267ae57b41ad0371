"""The backbones that a tailoring run searches. Weights are fetched only for those that the budget can use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import TypeVar

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.pretrained.sources import Source, source_named
from vitlab.runtime.job import Job
from vitlab.spaces.budget import Budget
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.spaces.pretrained.space import DEFAULT_BACKBONES, LARGE_BACKBONE, Genes, PretrainedSpace
from vitlab.tasks.inputs.space import configured_space

Value = TypeVar("Value")
_USEFUL_SIZE, _USEFUL_DEPTH = 96, 2 / 3  # a smaller cut of the large backbone loses to the small ones


def stated_space(config: Config, job: Job) -> PretrainedSpace:
    space = configured_space(config.supernet, job)
    if not isinstance(space, PretrainedSpace):
        raise VitlabError(
            f"supernet={space.name}: has no pretrained weights to tailor; valid choice: pretrained"
        )
    return space


def look_up(space: PretrainedSpace, job: Job) -> list[Source]:
    """Return the backbones, without their weights."""
    return _each(space.backbones or (*DEFAULT_BACKBONES, LARGE_BACKBONE), source_named, space, job)


def with_sources(space: PretrainedSpace, sources: Sequence[Source], classes: int) -> PretrainedSpace:
    return replace(space, opened=tuple(source.whole for source in sources)).with_classes(classes)


def within(space: PretrainedSpace, budget: Budget, job: Job) -> PretrainedSpace:
    """Return the space of the backbones that have a member within `budget`, and fetch their weights."""

    def has_member(whole: PretrainedArch) -> bool:
        alone = replace(space, opened=(whole,))
        founders = islice(alone.repairer(budget).founders(Random(0)), 8)
        return any(map(budget.admits, alone.extremes())) or any(founders)

    def is_useful(whole: PretrainedArch) -> bool:
        is_large = space.backbones is None and whole.backbone.name == LARGE_BACKBONE
        return not is_large or budget.admits(
            space.build(Genes(whole, _USEFUL_SIZE, round(_USEFUL_DEPTH * whole.depth), "cls"))
        )

    fitting = list(filter(has_member, space.wholes))
    if not fitting:
        raise budget.refusal(space, f"no architecture meets {budget}")
    names = [whole.backbone.name for whole in list(filter(is_useful, fitting)) or fitting]

    def fetch(name: str) -> str:
        job.record_input(f"backbone {name}", source_named(name).checksum)
        return name

    fetched = _each(names, fetch, space, job)
    return replace(space, opened=tuple(whole for whole in space.wholes if whole.backbone.name in fetched))


def _each(
    names: Sequence[str], open_one: Callable[[str], Value], space: PretrainedSpace, job: Job
) -> list[Value]:
    """A backbone that the user named must open. A default one may be missing, as long as one is left."""
    opened, failures = [], []
    for name in names:
        try:
            opened.append(open_one(name))
        except VitlabError as error:
            if space.backbones is not None:
                raise VitlabError(f"supernet.backbones: {error}") from error
            failures.append(error)
    if not opened:
        raise VitlabError(f"no backbone can be had: {failures[0]}")
    job.note(*(f"Warning: a default backbone is left out. {error}" for error in failures))
    return opened
