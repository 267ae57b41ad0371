"""The fastest float32 linear layer that a device has, for passes without gradients."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # An input in oneDNN's layout selects its kernel. That needs a dense weight, and a slice of one is not.
    return F.linear(x.to_mkldnn(), weight.contiguous(), bias).to_dense()


def fastest_linear(device: torch.device) -> Linear:
    """Return the faster function for a linear layer on `device`.

    `F.linear` calls MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it on all.
    """
    has_onednn = torch.backends.mkldnn.is_available()
    has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _onednn_linear if has_onednn and has_avx512 else F.linear
