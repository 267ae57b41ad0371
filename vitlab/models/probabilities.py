"""From a network's logits to its classes' probabilities."""

import torch.nn.functional as F
from torch import Tensor


def class_logits(logits: Tensor) -> Tensor:
    """Return a logit for each class. A lone logit z [batch, 1] becomes (0, z), whose softmax is σ(z)."""
    return F.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def log_probabilities(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Return [batch, classes] in float32 or wider. `temperature` is the one in the model's spec."""
    wide = logits if logits.element_size() >= 4 else logits.float()
    return (class_logits(wide) / temperature).log_softmax(-1)
