"""A job whose processes torchrun started, on one node or several."""

import os
from typing import NamedTuple


class Group(NamedTuple):
    rank: int
    processes: int
    on_this_node: int


def torchrun_group() -> Group | None:
    """Return torchrun's group of processes; None outside torchrun, and where it started a single process."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        return None
    return Group(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")))
