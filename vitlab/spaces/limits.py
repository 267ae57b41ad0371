"""What is too large to build. Its costs can still be counted."""

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture

MAX_BUILT_PARAMS = 5_000_000_000
MAX_BUILT_PATCHES = 128**2


def check_buildable(arch: Architecture) -> None:
    side = getattr(arch, "grids", [arch.geometry.img_size // arch.geometry.patch_size])[0]
    for count, limit, what in (
        (arch.params, MAX_BUILT_PARAMS, "parameters"),
        (side**2, MAX_BUILT_PATCHES, "patches"),
    ):
        if count > limit:
            raise VitlabError(f"a network with {count:,} {what} is past the limit of {limit:,}")
