"""A ridge head on fixed features, and its leave-one-out error in closed form."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PENALTIES = tuple(10 ** (step / 2) for step in range(-6, 4))  # for each image, on standardised features
SCALES = tuple(2 ** (step / 4) for step in range(-8, 25))


class Ridge(NamedTuple):
    """Each tensor's first dimension is that of the feature sets. Classes count equally throughout."""

    error: Tensor  # the mean squared leave-one-out residual, summed over the outputs, at the best penalty
    left_out: Tensor  # [sets, images, outputs]: each image's prediction by the fit to all the others
    weight: Tensor  # [sets, outputs, features], on the features as they were given
    bias: Tensor  # [sets, outputs]


def class_weights(labels: Tensor) -> Tensor:
    """Return a weight for each image, of mean 1, under which all classes weigh the same."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()


def fit_ridge(features: Tensor, targets: Tensor, weights: Tensor) -> Ridge:
    """Regress `targets` [images, outputs] on each of `features` [sets, images, features]."""
    count, root = len(targets), weights.sqrt()[:, None]
    mean, centre = weights @ features / count, weights @ targets / count
    scaled = root * (features - mean[:, None])
    deviation = scaled.square().mean(1).sqrt().clamp_min(1e-6)
    scaled, wanted = scaled / deviation[:, None], root * (targets - centre)
    # The singular vectors come from the smaller of the two Gram matrices. `basis` holds U·S.
    if scaled.shape[2] <= count:
        squares, vectors = torch.linalg.eigh(scaled.mT @ scaled)
        basis = scaled @ vectors
    else:
        squares, vectors = torch.linalg.eigh(scaled @ scaled.mT)
        basis = vectors * squares.clamp_min(0).sqrt()[:, None]
    penalties = count * torch.tensor(PENALTIES, device=features.device)
    shrink = 1 / (squares.clamp_min(0)[:, None] + penalties[:, None])  # [sets, penalties, directions]
    leverage = shrink @ basis.square().mT + weights / count  # the hat matrix's diagonal, the intercept's too
    projected, kept = basis.mT @ wanted, (1 - leverage).clamp_min(1e-6)

    def residuals_at(factors: Tensor) -> Tensor:  # one penalty at a time, since there may be many outputs
        return wanted - basis @ (factors[..., None] * projected)

    squared = torch.stack([residuals_at(factors).square().sum(-1) for factors in shrink.unbind(1)], 1)
    error, best = (squared / kept.square()).mean(-1).min(1)
    sets = torch.arange(len(features), device=features.device)
    residuals = residuals_at(shrink[sets, best])
    weight = (scaled.mT @ residuals).mT / penalties[best, None, None] / deviation[:, None]
    bias = centre - (weight @ mean[..., None])[..., 0]
    return Ridge(error, targets - residuals / kept[sets, best, :, None] / root, weight, bias)


def fit_labels(features: Tensor, labels: Tensor, classes: int) -> Ridge:
    """Regress the one-hot `labels` [images]."""
    return fit_ridge(
        features, F.one_hot(labels, classes).to(features.dtype), class_weights(labels).to(features.dtype)
    )


def best_scale(outputs: Tensor, labels: Tensor, smoothing: float = 0) -> tuple[float, float]:
    """Return the factor that makes `outputs` [images, classes] the best logits, and their loss then."""
    weights = class_weights(labels)
    losses = torch.stack(
        [
            (
                weights
                * F.cross_entropy(scale * outputs, labels, reduction="none", label_smoothing=smoothing)
            ).mean()
            for scale in SCALES
        ]
    )
    return SCALES[int(losses.argmin())], float(losses.min())
