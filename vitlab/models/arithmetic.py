"""How a device computes: float32 that is float32, sums that repeat, and where float64 exists."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
import torch.utils.deterministic

from vitlab.errors import VitlabError


def turn_tf32_off() -> None:
    """Make float32 on a GPU mean float32. By default cuDNN's convolutions keep only 10 of its 23 bits."""
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")


def with_float64(device: torch.device) -> torch.device:
    """Return `device`, or the CPU in place of Apple's GPU, which has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def require_float64(device: torch.device) -> None:
    if with_float64(device) != device:
        raise VitlabError(f"scores need float64, which the device {device} lacks; valid choices: cpu, cuda")


@contextmanager
def repeatable_float32(device: torch.device) -> Iterator[None]:
    """Within this context a score on `device` is float32 and repeats, whatever the caller has set."""
    require_float64(device)
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            # Without cuDNN, a convolution is a matrix product, and no benchmark chooses its kernel.
            _set_until_exit(stack, torch.backends.cudnn, "enabled", False)
            # Torch has two switches for TF32. It reads the older one only while they agree.
            backends: Any = torch.backends  # torch's stubs lack oneDNN's switch
            for products in (backends.cuda.matmul, backends.mkldnn.matmul):
                stack.callback(setattr, products, "fp32_precision", products.fp32_precision)
            with suppress(RuntimeError):
                stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
            # Otherwise scatter_add, and the gradient of gather, add in the order in which threads arrive.
            stack.callback(torch.set_deterministic_debug_mode, mode := torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode(mode or "warn")
            # That mode would also fill every new tensor, which costs a kernel each and changes no score.
            _set_until_exit(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
        yield


def _set_until_exit(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
