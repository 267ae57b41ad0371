"""What is too large to build. Its costs can still be counted."""

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params
from vitlab.spaces.shapes import patch_grids

MAX_BUILT_PARAMS = 5_000_000_000
MAX_BUILT_PATCHES = 128**2


def check_buildable(arch: Architecture) -> None:
    for count, limit, what in (
        (count_params(arch), MAX_BUILT_PARAMS, "parameters"),
        (patch_grids(arch)[0] ** 2, MAX_BUILT_PATCHES, "patches"),
    ):
        if count > limit:
            raise VitlabError(f"a network with {count:,} {what} is past the limit of {limit:,}")
