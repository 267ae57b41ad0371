"""Which search space a job works in."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from vitlab.benchmarks.space_files import bundled_spaces, load_space
from vitlab.config.ranking import SupernetConfig
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.proxies.probe import RidgeProbe
from vitlab.runtime.importing import import_large
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.registry import family_named
from vitlab.spaces.space import SharesWeights, Space
from vitlab.storage.locations import user_path


def configured_space(config: SupernetConfig, job: Job) -> Space:
    """Return the space that the config names; under `supernet=auto`, its fallback."""
    if (stated := config.stated_space) is not None:
        return stated
    if config.name == "auto":
        if not config.fallback:
            raise VitlabError("supernet.fallback is missing; nothing else selects a space, so name one")
        return load_space(config.fallback)
    if not config.path:
        raise VitlabError("supernet.path is missing; supernet=file needs the path of a space")
    space = load_space(config.path)
    if (path := user_path(config.path)).is_file():
        job.record_input("space", path)
    return space


def scored_space(config: Config, job: Job) -> Space:
    """Return the space whose members the config's proxy will score."""
    space = configured_space(config.supernet, job)
    if isinstance(config.proxy.definition, RidgeProbe):
        return import_large("vitlab.tasks.tailor.probing").with_probed_classes(space, config, job)
    return space


def warn_if_outside_bundled_spaces(archs: Sequence[Architecture], job: Job) -> None:
    spaces = bundled_spaces().values()
    if count := sum(not any(arch in space for space in spaces) for arch in archs):
        subject = (
            "the architecture lies" if len(archs) == 1 else f"{count:,} of {len(archs):,} architectures lie"
        )
        job.note(
            f"Warning: {subject} outside every bundled search space; scoring and training do not need one."
        )


def place_in_space(
    archs: Sequence[Architecture], config: SupernetConfig, job: Job
) -> tuple[list[Architecture], str | None]:
    """Return `archs` with their space's geometry, and that space's name if they have one."""
    if config.name == "auto":
        homes = (name for name, space in bundled_spaces().items() if all(arch in space for arch in archs))
        if (home := next(homes, None)) is None:
            warn_if_outside_bundled_spaces(archs, job)
        return list(archs), home
    space = configured_space(config, job)
    placed = [_in_space(arch, space) for arch in archs]
    outside = [arch for arch in placed if arch not in space]
    if isinstance(space, SharesWeights) and (misfit := next(filterfalse(space.holds, outside), None)):
        raise VitlabError(
            f"{misfit.text} does not fit inside the supernet of {space.name}; use supernet=auto"
        )
    if outside:
        job.note(
            f"Warning: {len(outside):,} of {len(placed):,} architectures lie outside the space {space.name}."
        )
    return placed, space.name


def _in_space(arch: Architecture, space: Space) -> Architecture:
    """Return `arch` in the family and the geometry of `space`. One that states another is refused."""
    arch = family_named(space.family).adopt(arch)
    geometry = space.geometry or arch.geometry
    if arch.family != space.family or arch.geometry not in (IMAGENET, geometry):
        raise VitlabError(f"{arch.text} is not of {space.name}'s family and geometry; use supernet=auto")
    return replace(arch, geometry=geometry)


def space_named(name: str | None, origin: object, config: SupernetConfig, job: Job) -> Space:
    """Return the space whose name `place_in_space` gave for the architectures of `origin`."""
    if config.name != "auto":
        return configured_space(config, job)
    if name is None:
        raise VitlabError(
            f"{origin}: its architectures lie in no bundled space; "
            "name theirs with supernet=FILE, or list the candidates with arch=FILE"
        )
    return load_space(name)
