"""A new head that starts as tailoring's does: as a softened ridge regression on the backbone's features."""

import torch
from torch import Tensor, nn

from vitlab.models.classifier import Classifier, head_prefixes
from vitlab.models.two_pass import Stream, without_feedback
from vitlab.proxies.ridge import best_scale, fit_labels

# At full scale the head already fits its images, and leaves the blocks no gradient to learn from.
HEAD_SHARE = 0.2
MOST_IMAGES = 10_000


def linear_heads(model: Classifier) -> list[nn.Linear]:
    """Return the layers that each map their part of the head's input to all logits; none for other heads."""
    plain = without_feedback(model)
    prefixes = head_prefixes(plain)
    heads = [
        module
        for name, module in plain.network.named_modules()
        if isinstance(module, nn.Linear) and f"{name}.".startswith(prefixes)
    ]
    is_whole = sum(head.in_features for head in heads) == Stream(plain.network).layout.dimensions
    is_plain = all(head.out_features == model.spec.class_count and head.bias is not None for head in heads)
    return heads if is_whole and is_plain else []


@torch.no_grad()
def fit_heads(heads: list[nn.Linear], vectors: Tensor, labels: Tensor, smoothing: float) -> None:
    """Set the `heads` from `vectors` [images, dimensions], which they read side by side."""
    for head, part in zip(heads, vectors.split([head.in_features for head in heads], 1), strict=True):
        # In double precision, so that the order of a sum cannot tip the choice of the penalty.
        ridge = fit_labels(part[None].double(), labels, head.out_features)
        scale = HEAD_SHARE * best_scale(ridge.left_out[0].float(), labels, smoothing)[0]
        head.weight.copy_(scale * ridge.weight[0])
        head.bias.copy_(scale * ridge.bias[0])
