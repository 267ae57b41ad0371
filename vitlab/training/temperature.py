"""Temperature scaling (Guo et al., 2017), and the error that it reduces."""

import math

import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor
from torchmetrics.functional.classification import binary_calibration_error

from vitlab.models.probabilities import log_probabilities

BINS = 15
LIMIT = 100.0  # a temperature is between its inverse and it


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Return the temperature with the least cross-entropy on validation logits [n, logits] and labels [n].

    As in Platt scaling, a label counts as (n + 1) / (n + 2) sure. Otherwise a few images that are all right
    would drive the temperature to 0, and every confidence to 1. With nothing to fit on, it is 1.
    """
    is_finite = logits.isfinite().all(1).cpu()
    scores, labels = log_probabilities(logits.detach().cpu()[is_finite].float()), labels.cpu()[is_finite]
    count, classes = scores.shape
    if not count or (scores == scores[:, :1]).all():
        return 1.0
    smoothing = classes / (classes - 1) / (count + 2)  # PyTorch gives the label its share of the smoothing

    def loss(exponent: float) -> float:
        scaled = scores / math.exp(exponent)
        return float(
            F.cross_entropy(scaled, labels, label_smoothing=smoothing, reduction="none").double().mean()
        )

    return math.exp(minimize_scalar(loss, bounds=(-math.log(LIMIT), math.log(LIMIT)), method="bounded").x)


def calibration_error(confidences: Tensor, is_right: Tensor) -> float:
    """Return the expected calibration error of answers [n], in percentage points, over equally wide bins."""
    # torchmetrics would give a confidence of exactly 1 a bin of its own.
    below_one = confidences.double().nan_to_num(0).clamp(max=1 - 1e-12)
    return 100 * float(binary_calibration_error(below_one, is_right.long(), n_bins=BINS))
