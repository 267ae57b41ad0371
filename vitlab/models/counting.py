"""Costs of networks for which there is no formula."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vitlab.models.model_spec import Size, sides


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def measured_costs(network: nn.Module, img_size: Size, channels: int = 3) -> tuple[int, int]:
    """Return the parameters, and the multiply-accumulates of one image."""
    # The counter does not see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, channels, *sides(img_size)))
    return parameter_count(network), counter.get_total_flops() // 2
