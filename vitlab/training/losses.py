"""Every training loss. Each is a mean over the batch."""

import torch.nn.functional as F
from torch import Tensor


def label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy. `targets` are labels [batch], or probabilities [batch, classes]."""
    return F.cross_entropy(logits, targets)


def logit_loss(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Return Hinton's distillation loss: T² × KL(teacher ‖ student), both softened by the temperature T."""
    soft = (teacher_logits / temperature).softmax(1)
    return temperature**2 * F.kl_div((logits / temperature).log_softmax(1), soft, reduction="batchmean")


def feature_loss(maps: Tensor, teacher_maps: Tensor) -> Tensor:
    """Return the mean squared error of maps [batch, channels, side, side], on the larger of their grids."""
    side = max(maps.shape[-1], teacher_maps.shape[-1])
    return F.mse_loss(resized(maps, side), resized(teacher_maps, side))


def masked_loss(vectors: Tensor, teacher_vectors: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
    """Return the mean squared error to the teacher's vectors [batch, dimensions] under each label's mask.

    `masks` is [classes, dimensions]. A mixed image takes the mask of its main class.
    """
    labels = targets if targets.dim() == 1 else targets.argmax(1)
    return F.mse_loss(vectors, teacher_vectors * masks[labels])


def fold_back_loss(
    logits: Tensor,
    teacher_logits: Tensor,
    vectors: Tensor,
    teacher_vectors: Tensor,
    temperature: float,
    weight: float,
) -> Tensor:
    """Return the logit loss plus `weight` times the mean squared error of the vectors that the heads read."""
    return logit_loss(logits, teacher_logits, temperature) + weight * F.mse_loss(vectors, teacher_vectors)


def resized(maps: Tensor, side: int) -> Tensor:
    """Return images or feature maps [batch, channels, side, side] at another side."""
    if maps.shape[-1] == side:
        return maps
    return F.interpolate(maps, (side, side), mode="bilinear", antialias=side < maps.shape[-1])
