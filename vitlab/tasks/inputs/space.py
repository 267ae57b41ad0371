"""Which search space a job works in."""

from collections.abc import Sequence
from dataclasses import replace

from vitlab.benchmarks.space_files import bundled_spaces, load_space
from vitlab.config.ranking import SupernetConfig
from vitlab.errors import VitlabError
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch, as_family, is_slice
from vitlab.spaces.autoformer.space import AutoFormerSpace
from vitlab.spaces.space import Space
from vitlab.storage.locations import user_path


def configured_space(config: SupernetConfig, job: Job) -> Space:
    """The space that the config names; under `supernet=auto`, its fallback."""
    if config.name != "file":
        return config.stated_space or load_space(config.fallback)
    if not config.path:
        raise VitlabError("supernet.path is missing; supernet=file needs the path of a space")
    space = load_space(config.path)
    if (path := user_path(config.path)).is_file():
        job.record_input("space", path)
    return space


def warn_of_strangers(archs: Sequence[Architecture], job: Job) -> None:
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
    """Given architectures with their space's geometry, and that space's name if they have one."""
    if config.name == "auto":
        homes = (name for name, space in bundled_spaces().items() if all(arch in space for arch in archs))
        if (home := next(homes, None)) is None:
            warn_of_strangers(archs, job)
        return list(archs), home
    space = configured_space(config, job)
    if isinstance(space, AutoFormerSpace):  # the same genes describe AutoFormer's network and ViT-Bench's
        archs = [
            as_family(arch, space.family) if isinstance(arch, AutoFormerArch) else arch for arch in archs
        ]
    for arch in archs:
        if arch.family != space.family or arch.geometry not in (IMAGENET, space.geometry):
            raise VitlabError(f"{arch.text} is not of {space.name}'s family and geometry; use supernet=auto")
    placed = [replace(arch, geometry=space.geometry) for arch in archs]
    outside = [arch for arch in placed if arch not in space]
    for arch in outside:
        if (
            isinstance(space, AutoFormerSpace)
            and isinstance(arch, AutoFormerArch)
            and not is_slice(arch, space.supernet)
        ):
            raise VitlabError(
                f"{arch.text} does not fit inside the supernet of {space.name}; use supernet=auto"
            )
    if outside:
        job.note(
            f"Warning: {len(outside):,} of {len(placed):,} architectures lie outside the space {space.name}."
        )
    return placed, space.name


def space_named(name: str | None, origin: object, config: SupernetConfig, job: Job) -> Space:
    """The space whose name `place_in_space` gave for the architectures of `origin`."""
    if config.name != "auto":
        return configured_space(config, job)
    if name is None:
        raise VitlabError(
            f"{origin}: its architectures lie in no bundled space; "
            "name theirs with supernet=FILE, or list the candidates with arch=FILE"
        )
    return load_space(name)
