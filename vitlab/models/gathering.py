"""Gathering each process's results in a Lightning module."""

from typing import TypeVar

import torch.distributed as dist
from lightning import Trainer

Part = TypeVar("Part")


def gathered(part: Part, trainer: Trainer) -> list[Part]:
    """Return every process's `part`, in the order of their ranks. All of them must call this."""
    parts = [part] * trainer.world_size
    if len(parts) > 1:
        dist.all_gather_object(parts, part)
    return parts
