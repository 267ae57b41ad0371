"""The fastest float32 linear layer that a device has, for passes without gradients."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # The operator behind torch.compile's CPU code. It needs dense operands, and a slice of a weight is not.
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight.contiguous(), bias, "none", [], "")


def fastest_linear(device: torch.device) -> Linear:
    """`F.linear` calls MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it on all."""
    has_onednn = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _onednn_linear if has_onednn and has_avx512 else F.linear
