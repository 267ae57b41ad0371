"""Which parts of an image speak for a class, and which against it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitlab.calibration.rules import lrp_rules
from vitlab.models.probabilities import class_logits
from vitlab.models.two_pass import Stream, Trace, TwoPass

MOST_CELLS = 32  # along a side; a finer map is mostly noise


def cell_size(network: nn.Module, images: Tensor) -> int:
    """Return the side of a map's cells in pixels: one patch, or several where those are small."""
    patch = next((module.stride[0] for module in network.modules() if isinstance(module, nn.Conv2d)), 1)
    return patch * math.ceil(max(images.shape[2:]) / patch / MOST_CELLS)


def patch_relevance(network: nn.Module, images: Tensor, labels: Tensor, cell: int) -> Tensor:
    """Return [batch, rows, columns]: LRP down to the pixels, summed over squares of side `cell`.

    It explains the lead of the label's logit over the mean logit, as a shift of all logits means nothing.
    Starting from the pixels, it needs no layout, so it serves networks that merge or pool their tokens.
    """
    images = images.detach().requires_grad_()
    with torch.enable_grad():
        logits = class_logits(_logits_under_rules(network, images))
        lead = logits.gather(1, labels[:, None])[:, 0] - logits.mean(1)
        (gradient,) = torch.autograd.grad(lead.sum(), images)
    of_pixels = (images.detach() * gradient).sum(1)
    return F.avg_pool2d(of_pixels, cell, ceil_mode=True, divisor_override=1)


def _logits_under_rules(network: nn.Module, images: Tensor) -> Tensor:
    if not isinstance(network, TwoPass):
        with lrp_rules(network):
            return network(images)
    stream = Stream(network)
    with torch.no_grad():  # token feedback counts as a bias
        offsets = stream.trace(images, until=0).offsets
    with lrp_rules(network):
        return stream.logits(stream.continued(Trace([stream.layout.embed(images)], offsets, None)))
