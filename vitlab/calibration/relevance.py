"""How much each dimension of a layer contributes to a class's logit, for a batch of images."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitlab.calibration.rules import lrp_rules
from vitlab.models.two_pass import Stream, Trace


class Relevance(NamedTuple):
    logits: Tensor  # [batch, classes]
    tokens: dict[int, Tensor]  # for each layer asked for, at its output: [batch, tokens, width]
    dimensions: Tensor  # [batch, layers, dimensions], at the vector that a mask of that layer applies to


def relevance(
    network: nn.Module, images: Tensor, labels: Tensor, layers: Sequence[int], method: str = "lrp"
) -> Relevance:
    """Return the relevance at `layers`: the logit of each image's label, propagated back.

    Layer 0 is the first block's input. `method` is `lrp`, or `gradient` for plain gradient × input. The
    network should be in evaluation mode. Its parameters get no gradient. Token feedback counts as a bias.
    """
    stream, first = Stream(network), min(layers)
    with torch.no_grad():
        start = stream.trace(images, until=first)
    entry = start.tokens[first].detach().requires_grad_()
    with torch.enable_grad():
        with lrp_rules(network) if method == "lrp" else nullcontext():
            trace = stream.continued(Trace([*start.tokens[:first], entry], start.offsets, None))
            logits = stream.logits(trace)
        assert trace.decision is not None
        inputs = [*(trace.tokens[layer] for layer in layers), trace.decision]
        gradients = torch.autograd.grad(logits.gather(1, labels[:, None]).sum(), inputs)
    *of_tokens, of_decision = (x.detach() * gradient for x, gradient in zip(inputs, gradients, strict=True))
    tokens = dict(zip(layers, of_tokens, strict=True))

    def of_vector(layer: int) -> Tensor:
        if layer == stream.depth:
            return of_decision
        return torch.cat([tokens[layer][:, run].sum(1) for run in stream.layout.reads], -1)

    return Relevance(logits.detach(), tokens, torch.stack([of_vector(layer) for layer in layers], 1))
