"""A simulation of a GPU, for machines without one. It runs no CUDA kernel and says nothing about speed.

Tensors stay in the CPU's memory, and those "on the GPU" have a mark on their storage. As a GPU does, the
simulation refuses to mix the two kinds, has limited memory, and counts the host's waits for the device. It
sees what Python calls, so not the inside of a backward pass.
"""

import time
import warnings
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
# Their results, or the shapes of those, or their error codes, are needed on the host.
_WAITING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__repr__"),
    *("__contains__", "equal", "allclose", "nonzero", "argwhere", "unique", "masked_select", "bincount"),
    *(
        f"linalg_{name}"
        for name in ("eigh", "eigvalsh", "svd", "svdvals", "cholesky", "solve", "inv", "lstsq")
    ),
}
_ANY_DEVICES = {"__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}
_UNORDERED_SUMS = {"scatter_add", "scatter_add_", "index_add", "index_add_"}


def _tensors(values: Any) -> Iterator[Tensor]:
    if type(values) in (Tensor, torch.nn.Parameter) and values.layout == torch.strided:
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _tensors(value)


def _is_marked(tensor: Tensor) -> bool:
    return hasattr(tensor.untyped_storage(), "is_simulated")


class SimulatedGpu(TorchFunctionMode):
    """`seen` counts waits, sums in no fixed order, convolutions in TF32, and the bytes sent of each dtype."""

    def __init__(self, kind: str, memory: int) -> None:
        super().__init__()
        self.device, self.memory, self.used, self.peak = torch.device(kind, 0), memory, 0, 0
        self.seen: Counter[Any] = Counter()
        self.warns_of_waits = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        tensors = list(_tensors([args, list(kwargs.values())]))
        marked = [tensor for tensor in tensors if _is_marked(tensor)]
        if name in ("to", "type_as", "cpu", "cuda") and tensors:
            return self._moved(func, name, args, kwargs)
        if name == "__get__" and marked:
            answers = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        lands_here = self._check(name, args, kwargs, tensors, marked) if marked else False
        if kwargs.get("device") is not None and name != "_parse_to":
            lands_here = self._is_own(kwargs["device"])
            kwargs["device"] = CPU if lands_here else kwargs["device"]
            if lands_here and kwargs.get("generator") is not None:
                raise RuntimeError(f"{name}: a generator of the CPU cannot fill a tensor on {self.device}")
        if (
            lands_here
            and name in ("tensor", "as_tensor", "new_tensor")
            and not (marked and name != "new_tensor")
        ):
            self.wait(name)
            return self._mark(func(*args, **kwargs).clone())
        result = func(*args, **kwargs)
        return self._mark(result) if lands_here else result

    def wait(self, cause: str) -> None:
        self.seen["waits"] += 1
        if self.warns_of_waits:
            warnings.warn(f"called a synchronizing CUDA operation: {cause}", stacklevel=4)

    def _check(self, name: str, args: Any, kwargs: Any, tensors: list[Tensor], marked: list[Tensor]) -> bool:
        """Refuse or count an operation that has tensors on the device. Return whether its result is there."""
        others = [tensor for tensor in tensors if tensor.dim() and not _is_marked(tensor)]
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name in _ANY_DEVICES:
            return _is_marked(tensors[0])
        if name == "copy_":
            if len(marked) < len(tensors) and not kwargs.get("non_blocking"):
                self.wait(name)
            return False
        if name in ("__getitem__", "__setitem__") and _is_marked(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_masked = any(each.dtype == torch.bool or not each.dim() for each in _tensors(index))
            if others or is_masked or any(isinstance(each, list) for each in index):
                self.wait(name)
            if not any(True for _ in _tensors(index)):  # a slice may be assigned from anywhere
                return True
            others = [value for value in _tensors(args[2:]) if value.dim() and not _is_marked(value)]
        if others or (name.endswith("_") and not name.endswith("__") and not _is_marked(tensors[0])):
            raise RuntimeError(f"{name}: expected all tensors on one device, but found {self.device} and cpu")
        if name in _WAITING:
            self.wait(name)
        if name in _UNORDERED_SUMS and marked[0].is_floating_point():
            self.seen["unordered sums"] += not torch.are_deterministic_algorithms_enabled()
        if name == "conv2d" and not torch.is_autocast_enabled("cpu"):
            self.seen["TF32"] += torch.backends.cudnn.enabled and torch.backends.cudnn.allow_tf32
        return True

    def _is_own(self, device: Any) -> bool:
        return isinstance(device, int) or torch.device(device).type == self.device.type

    def _moved(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        source, *rest = args
        was_here = goes_here = _is_marked(source)
        if name in ("cpu", "cuda"):
            goes_here, func, rest, kwargs = name == "cuda", Tensor.cpu, [], {}
        elif rest and isinstance(rest[0], Tensor):
            goes_here = _is_marked(rest[0])
        elif rest and isinstance(rest[0], str | int | torch.device):
            goes_here = self._is_own(rest[0])
            rest[0] = CPU if goes_here else rest[0]
        elif kwargs.get("device") is not None:
            goes_here = self._is_own(kwargs["device"])
            kwargs["device"] = CPU if goes_here else kwargs["device"]
        result = func(source, *rest, **kwargs)
        if goes_here != was_here:
            result = result.clone()
            self.seen[source.dtype] += goes_here * source.numel() * source.element_size()
            if not (kwargs.get("non_blocking") or any(each is True for each in rest)):
                self.wait(name)
        return self._mark(result) if goes_here else result

    def _mark(self, result: Any) -> Any:
        for tensor in _tensors(result):
            if tensor.dtype == torch.float64 and self.device.type == "mps":
                raise TypeError("the MPS framework doesn't support float64")
            if not _is_marked(tensor):
                size = (storage := tensor.untyped_storage()).nbytes()
                if self.used + size > self.memory:
                    raise torch.OutOfMemoryError("CUDA out of memory (simulated)")
                storage.is_simulated, self.used = True, self.used + size
                self.peak = max(self.peak, self.used)
                weakref.finalize(storage, self._free, size)
        return result

    def _free(self, size: int) -> None:
        self.used -= size


class _Event:
    def __init__(self, **_: Any) -> None:
        self.seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Do nothing, since the CPU has finished whatever it was given."""

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end.seconds - self.seconds)


def _cuda_functions(gpu: SimulatedGpu) -> dict[str, Any]:
    answers = {
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("set_device", "empty_cache", "set_rng_state", "current_stream"), None),
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "a simulated GPU",
        "get_device_capability": (8, 0),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "is_current_stream_capturing": False,
    }
    return {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()} | {
        "Event": _Event,
        "synchronize": lambda device=None: gpu.wait("synchronize"),
        "mem_get_info": lambda device=None: (gpu.memory - gpu.used, gpu.memory),
        "memory_allocated": lambda device=None: gpu.used,
        "memory_reserved": lambda device=None: gpu.used,
        "set_sync_debug_mode": lambda mode: setattr(gpu, "warns_of_waits", mode not in (0, "default")),
    }


@contextmanager
def simulated_gpu(kind: str = "cuda", memory: int = 2**34) -> Iterator[SimulatedGpu]:
    """Within this context, torch and Lightning find one device of this kind: cuda or mps."""
    gpu, autocast, clip = SimulatedGpu(kind, memory), torch.autocast.__init__, torch.nn.utils.clip_grad_norm_

    def on_the_cpu(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        autocast(self, "cpu" if device_type == kind else device_type, *args, **kwargs)

    def clipped(*args: Any, **kwargs: Any) -> Tensor:
        # It asks C++ for the gradients' device, and would seem to fetch their norm. On a GPU it does not.
        with mock.patch.object(gpu, "wait"):
            return clip(*args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(torch.nn.utils, "clip_grad_norm_", clipped))
        if kind == "cuda":
            stack.enter_context(mock.patch.multiple(torch.cuda, **_cuda_functions(gpu)))
        else:
            for package in ("fabric", "pytorch"):
                stack.enter_context(
                    mock.patch(f"lightning.{package}.accelerators.MPSAccelerator.is_available")
                )
        stack.enter_context(mock.patch.object(torch.autocast, "__init__", on_the_cpu))
        stack.enter_context(mock.patch.object(torch.accelerator, "is_available", lambda: False))  # no pinning
        stack.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
        yield stack.enter_context(gpu)
