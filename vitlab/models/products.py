"""The fastest matrix products that a CPU has, chosen by a short measurement that is kept between runs.

`F.linear` calls the BLAS that torch was built with. oneDNN is twice as fast on some processors, and slower
on others.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vitlab.storage.cache import NumberCache
from vitlab.storage.locations import cache_dir

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]

TIMED_SHAPE = (512, 192, 768)  # rows, inputs and outputs: the MLP of a small ViT
TIMED_ROUNDS = 7
CLEAR_GAIN = 1.25  # a smaller one could be noise, and would flip the choice from one machine to its twin
# Below these, setting up oneDNN's call takes longer than it saves.
FEWEST_INPUT_NUMBERS, FEWEST_MACS = 2**15, 2**23


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear(x, weight, bias)`, by oneDNN where the product is large enough to gain.

    As a 1 × 1 convolution of channels-last pixels it needs no copy, and has every gradient. Dilation changes
    no number there, but keeps torch from taking its own kernel on one thread.
    """
    is_small = x.numel() < FEWEST_INPUT_NUMBERS or x.numel() * len(weight) < FEWEST_MACS
    if is_small or torch.is_autocast_enabled("cpu"):  # in bfloat16, `F.linear` is oneDNN's already
        return F.linear(x, weight, bias)
    pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    found = F.conv2d(pixels, weight[:, :, None, None], bias, dilation=2)
    return found.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def _candidates() -> dict[str, tuple[Linear, torch.dtype]]:
    found: dict[str, tuple[Linear, torch.dtype]] = {"blas": (F.linear, torch.float32)}
    if torch.backends.mkldnn.is_available():
        found["onednn"] = onednn_linear, torch.float32
    # Without the instructions, even one timing of bfloat16 can take seconds.
    if any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16")):
        found["bfloat16"] = F.linear, torch.bfloat16
    return found


def _timed(candidates: Mapping[str, tuple[Linear, torch.dtype]]) -> dict[str, float]:
    """Return the least seconds of each on one thread. They take turns, so that a busy moment favours none."""
    rows, inputs, outputs = TIMED_SHAPE
    seconds, threads = dict.fromkeys(candidates, math.inf), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.autocast("cpu", enabled=False):
            for name, (linear, dtype) in [*candidates.items()] * TIMED_ROUNDS:
                x, weight = (
                    torch.ones(count, inputs, dtype=dtype, device="cpu") for count in (rows, outputs)
                )
                start = time.thread_time()  # other programs on the core do not count
                linear(x, weight, None)
                seconds[name] = min(seconds[name], time.thread_time() - start)
    finally:
        torch.set_num_threads(threads)
    return seconds


@cache
def product_seconds() -> Mapping[str, float]:
    """Return the time of one product by each of `blas`, `onednn` and `bfloat16` that this CPU has."""
    candidates = _candidates()
    machine = {
        "processor": dict(torch.cpu.get_capabilities()),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "torch": torch.__version__,
        "shape": TIMED_SHAPE,
    }
    kept = NumberCache(cache_dir() / "products", machine, warns=False)
    if not (seconds := kept.rows(list(candidates)).get("seconds")):
        seconds = _timed(candidates)
        kept.write(["seconds"], {name: [value] for name, value in seconds.items()})
    return seconds


def fastest_linear(device: torch.device) -> Linear:
    """Return the fastest function for a float32 linear layer on `device`."""
    if device.type != "cpu":
        return F.linear
    seconds = product_seconds()
    return onednn_linear if CLEAR_GAIN * seconds.get("onednn", math.inf) < seconds["blas"] else F.linear


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` is a CPU whose bfloat16 products clearly beat its fastest float32 ones."""
    if device.type != "cpu":
        return False
    seconds = dict(product_seconds())
    return CLEAR_GAIN * seconds.pop("bfloat16", math.inf) < min(seconds.values())


class _LinearByOneDNN(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if function is F.linear and not kwargs and _are_plain_float32(args):
            function = onednn_linear
        return function(*args, **kwargs or {})


def _are_plain_float32(args: Sequence[Any]) -> bool:
    """Quantised, sparse and other special tensors keep their own linear layer."""
    tensors = [tensor for tensor in args if tensor is not None]
    return (
        all(type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_nested for tensor in tensors)
        and all(
            (own.is_cpu, own.dtype, own.layout) == (True, torch.float32, torch.strided) for own in tensors
        )
        and [tensor.ndim for tensor in tensors[1:]] in ([2], [2, 1])
        and tensors[0].shape[-1:] == tensors[1].shape[1:]
    )


def fastest_products(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which any network's float32 linear layers, on this thread, use `fastest_linear`."""
    is_plain = torch.is_autocast_enabled("cpu") or fastest_linear(device) is F.linear
    return nullcontext() if is_plain else _LinearByOneDNN()
