"""Feature collapse: the singular values of the covariance of a feature's variables."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vitlab.models.family import tap_features
from vitlab.proxies.features import SAME_TENSOR
from vitlab.spaces.architecture import Architecture

VARIANCE_KEPT = 0.99
FLOOR = 1e-12  # of the largest value; below it lies the rounding of float32 features


class Spectrum(NamedTuple):
    """A spectrum over layers and images. Index i averages the matrices that have more than i variables."""

    log_mean: np.ndarray
    log_deviation: np.ndarray
    leading_share: float  # of the variables: how many directions hold VARIANCE_KEPT of the variance


def covariance_values(matrix: Tensor, axis: str) -> np.ndarray:
    """Return the covariance's eigenvalues for a tokens × channels matrix, in descending order."""
    variables = (matrix if axis == "token" else matrix.T).double()
    count, length = variables.shape
    values = torch.linalg.svdvals(variables - variables.mean(1, keepdim=True)) ** 2 / max(1, length - 1)
    return np.pad(values.cpu().numpy(), (0, count - len(values)))


def spectrum(matrices: Sequence[Tensor], axis: str) -> Spectrum:
    spectra = [covariance_values(matrix, axis) for matrix in matrices]
    logs, shares = np.full((len(spectra), max(map(len, spectra))), np.nan), []
    for row, values in zip(logs, spectra, strict=True):
        row[: len(values)] = np.log(np.maximum(values, max(FLOOR * values[0], np.finfo(float).tiny)))
        needed = np.searchsorted(values.cumsum(), VARIANCE_KEPT * values.sum()) + 1 if values.any() else 0
        shares.append(needed / len(values))
    return Spectrum(np.nanmean(logs, 0), np.nanstd(logs, 0), float(np.mean(shares)))


def noise_like(matrices: Sequence[Tensor], seed: int) -> list[Tensor]:
    """Return Gaussian matrices of the same shapes and spreads, as a reference without collapse."""
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(matrix.shape, generator=generator) * matrix.std(correction=0) for matrix in matrices]


@torch.inference_mode()
def feature_matrices(
    network: nn.Module, arch: Architecture, images: Tensor, features: Collection[str]
) -> dict[str, list[Tensor]]:
    """Return for each feature a tokens × channels matrix for each image and layer, on the CPU."""
    wanted, found = {SAME_TENSOR.get(name, name) for name in features}, defaultdict(list)

    def keep(feature: str, tensor: Tensor) -> None:
        if feature in wanted:
            found[feature].append(tensor[0].to("cpu", copy=True))

    for image in images.split(1):
        tap_features(network, arch, image, keep, sorted(wanted))
    return {name: found[SAME_TENSOR.get(name, name)] for name in features}
