"""How independent batches use a device."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from vitlab.models.arithmetic import repeatable_float32

REUSED_BLOCK_BYTES = 31 * 2**20  # just under the most that glibc adapts to


def _keep_freed_memory() -> None:
    """Make glibc keep freed memory.

    It hands large freed blocks back to the system, so each new activation would be faulted in afresh. It
    stops doing so up to the size of the largest block freed so far. Elsewhere this is harmless.
    """
    torch.empty(REUSED_BLOCK_BYTES, dtype=torch.uint8)


class Workers(NamedTuple):
    start: Callable[[Callable[[], Any]], Callable[[], Any]]  # takes work, and gives a way to await its result
    capacity: int  # how much work to have started, so that no core waits


@contextmanager
def device_workers(device: torch.device) -> Iterator[Workers]:
    """Provide the workers that score batches on `device`.

    On a CPU each core takes whole batches. Splitting every small operation over the cores is slower, and
    would make the rounding depend on their number.
    """
    if device.type != "cpu":
        with repeatable_float32(device):
            yield Workers(lambda work: work, 1)
        return
    _keep_freed_memory()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(threads)
    try:
        yield Workers(lambda work: pool.submit(work).result, 3 * threads)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
