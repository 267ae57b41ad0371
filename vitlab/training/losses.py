"""Every training loss. Each is a mean over the batch."""

import torch.nn.functional as F
from torch import Tensor

from vitlab.models.model_spec import Size, sides
from vitlab.models.probabilities import class_logits


def label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy. `targets` are labels [batch], or probabilities [batch, classes]."""
    return F.cross_entropy(class_logits(logits), targets)


def logit_loss(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Return Hinton's distillation loss: T² × KL(teacher ‖ student), both softened by the temperature T."""
    logits, teacher_logits = class_logits(logits), class_logits(teacher_logits)
    soft = (teacher_logits / temperature).softmax(1)
    return temperature**2 * F.kl_div((logits / temperature).log_softmax(1), soft, reduction="batchmean")


def feature_loss(maps: Tensor, teacher_maps: Tensor) -> Tensor:
    """Return the mean squared error of maps [batch, channels, rows, columns], on the larger grid."""
    rows, columns = map(max, maps.shape[2:], teacher_maps.shape[2:])
    return F.mse_loss(resized(maps, (rows, columns)), resized(teacher_maps, (rows, columns)))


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


def resized(maps: Tensor, size: Size) -> Tensor:
    """Return images or feature maps [batch, channels, height, width] at another size."""
    if maps.shape[2:] == (wanted := sides(size)):
        return maps
    shrinks = any(new < old for new, old in zip(wanted, maps.shape[2:], strict=True))
    return F.interpolate(maps, wanted, mode="bilinear", antialias=shrinks)
