"""Batches that fit a GPU's memory: sized to what is free, and halved when it runs out all the same."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
USABLE_SHARE = 0.8  # of the free memory; kernels need room to work, and the allocator leaves gaps
log = logging.getLogger(__name__)


def free_bytes(device: torch.device) -> int:
    """Return the memory of a GPU that is unused, or that torch holds only for reuse."""
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + held


def count_that_fits(free: int, bytes_each: int, most: int) -> int:
    """Return `most`, halved until so many fit in `free` bytes, or until it is 1.

    With so few sizes to choose from, runs seldom differ in their batches, and so in their rounding.
    """
    while most > 1 and most * bytes_each > USABLE_SHARE * free:
        most = halved(most)
    return most


def halved(size: int) -> int:
    return (size + 1) // 2


def release_memory() -> None:
    """Free what a failed pass left. Call it after the handler has ended, whose traceback holds tensors."""
    gc.collect()
    torch.cuda.empty_cache()


class BatchLimit:
    """The most images in one pass. It halves whenever the device runs out of memory, and stays lower."""

    def __init__(self) -> None:
        self.size: int | None = None

    def retried(self, work: Callable[[int], Result], wanted: int) -> Result:
        """Return `work(size)`, for the largest size that succeeds. A failed call must have no effect."""
        while True:
            size = min(wanted, self.size or wanted)
            try:
                return work(size)
            except torch.OutOfMemoryError:
                if size <= 1:
                    raise
            release_memory()
            self.size = halved(size)
            log.info("The device's memory does not hold a batch of %s; going on with %s.", size, self.size)

    def in_parts(self, work: Callable[..., Result], *batch: Tensor) -> list[Result]:
        """Return `work(*part)` for consecutive rows of `batch`: all at once, if they fit."""
        results, start, count = list[Result](), 0, len(batch[0])

        def next_part(size: int) -> tuple[Result, int]:
            return work(*(rows[start : start + size] for rows in batch)), start + size

        while start < count:
            result, start = self.retried(next_part, count - start)
            results.append(result)
        return results

    def outputs(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Return `network(images)`, for a network that treats each image alone."""
        parts = self.in_parts(network, images)
        return parts[0] if len(parts) == 1 else torch.cat(parts)
