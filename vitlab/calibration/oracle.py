"""Predictions under class masks.

The oracle takes the mask of an image's true label, which gives the answer away. The other two choices see no
label: the mask of the class that the model predicts, and each class scored under its own mask.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from vitlab.models.layout import AttentionOffset
from vitlab.models.two_pass import Stream, Trace
from vitlab.training.evaluation import predicted

CHOICES = ("oracle", "predicted_mask", "own_mask")  # the order of the sweeps' last axis


def masked_logits(stream: Stream, trace: Trace, layer: int, rows: Tensor, masks: Tensor) -> Tensor:
    """Return the logits of the trace's images `rows`, with the vector of `layer` masked.

    `masks` is [rows, dimensions]. Token feedback stays as the unmasked first pass gave it, as it does in
    relevance.
    """
    layout = stream.layout
    if layer == stream.depth:
        return stream.head(stream.vector(trace, layer)[rows] * masks)
    tokens = trace.tokens[layer][rows]  # a copy
    for run, mask in zip(layout.reads, masks.split(layout.width, 1), strict=True):
        tokens[:, run] *= mask[:, None]
    offsets = {
        later: AttentionOffset(*(None if part is None else part[rows] for part in offset))
        for later, offset in trace.offsets.items()
        if later > layer
    }
    return stream.logits(stream.continued(Trace([*trace.tokens[:layer], tokens], offsets, None)))


def share_sweep(stream: Stream, trace: Trace, labels: Tensor, masks: Tensor) -> Tensor:
    """Return predictions [batch, sets, CHOICES] for `masks` [sets, classes, dimensions] of the last layer."""
    head, vector = stream.head, stream.vector(trace, stream.depth)
    unmasked = head(vector)
    guesses = unmasked.argmax(1)
    # An affine head gives all classes their own masks in one product, with masked weights.
    bias = head(torch.zeros_like(vector[:1]))
    weights = head(torch.eye(vector.shape[1], device=vector.device)) - bias
    is_affine = torch.allclose(vector @ weights + bias, unmasked, rtol=1e-3, atol=1e-3)

    def under(kept: Tensor) -> Tensor:
        if is_affine:
            own = vector @ (weights * kept.T) + bias
        else:
            own = torch.stack([head(vector * mask)[:, label] for label, mask in enumerate(kept)], 1)
        logits = head(vector * kept[labels]), head(vector * kept[guesses]), own
        return torch.stack([predicted(each) for each in logits], 1)

    return torch.stack([under(kept) for kept in masks.to(vector.device)], 1)


def layer_sweep(
    stream: Stream, trace: Trace, labels: Tensor, masks: Mapping[int, Tensor], wanted: Tensor
) -> Tensor:
    """Return predictions [batch, layers, the first two CHOICES] for each layer's masks [classes, dimensions].

    Images that are not `wanted`, which is bool [batch], cost nothing and get -1.
    """
    found = labels.new_full((len(labels), len(masks), 2), -1)
    if not wanted.any():
        return found
    guesses = stream.logits(trace).argmax(1)
    # Where the model is right, both choices are the same mask, and one run serves them.
    first, second = wanted.nonzero()[:, 0], (wanted & (guesses != labels)).nonzero()[:, 0]
    rows, classes = torch.cat([first, second]), torch.cat([labels[first], guesses[second]])
    for place, (layer, kept) in enumerate(masks.items()):
        outcome = predicted(masked_logits(stream, trace, layer, rows, kept.to(rows.device)[classes]))
        found[first, place] = outcome[: len(first), None]
        found[second, place, 1] = outcome[len(first) :]
    return found
