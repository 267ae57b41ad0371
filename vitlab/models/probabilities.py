"""From a network's logits to its classes' probabilities."""

import torch
from torch import Tensor


def class_logits(logits: Tensor) -> Tensor:
    """Return a logit for each class. A lone logit z becomes (−z/2, z/2), whose softmax ends in σ(z).

    With (0, z), nothing in an image would be relevant to the first class.
    """
    return torch.cat([-logits, logits], -1) / 2 if logits.shape[-1] == 1 else logits


def log_probabilities(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Return [batch, classes] in float32 or wider. `temperature` is the one in the model's spec."""
    wide = logits if logits.element_size() >= 4 else logits.float()
    return (class_logits(wide) / temperature).log_softmax(-1)
