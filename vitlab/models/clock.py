"""The time of one call, on any device."""

import time
from collections.abc import Callable

import torch


def call_milliseconds(work: Callable[[], object], device: torch.device) -> float:
    """Return the time from the start of `work`, on an idle device, until the device has finished it."""
    if device.type != "cuda":
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)
    stream = torch.cuda.current_stream(device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize(device)
    start.record(stream)
    work()
    end.record(stream)
    end.synchronize()
    return start.elapsed_time(end)
