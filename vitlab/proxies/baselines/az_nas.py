"""The three parts of AZ-NAS (Lee and Ham, 2024), from the residual stream after each sublayer."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vitlab.models.family import tap_features
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.weights import total
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops

_STREAMS = ("sc_msa_out", "sc_mlp_out")


def random_signs(like: Tensor, seed: int, place: int, images: Iterable[int]) -> Tensor:
    """Return random ±1 in the shape of `like`.

    Each image has its own draw, so that batching changes nothing.
    """
    draws = [np.random.default_rng([seed, place, image]).integers(2, size=like.shape[1:]) for image in images]
    return torch.from_numpy(2 * np.stack(draws) - 1).to(like)


def _residual_streams(network: nn.Module, arch: Architecture, images: Tensor) -> list[Tensor]:
    streams: list[Tensor] = []

    def keep(feature: str, tensor: Tensor) -> None:
        if feature in _STREAMS:
            streams.append(tensor)

    tap_features(network, arch, images, keep, _STREAMS)
    return streams


def _spectral_entropy(moments: Tensor) -> Tensor:
    """Return the terms of the entropy of the covariance's normalised eigenvalues.

    `moments` is XᵀX, for an X whose first column is ones.
    """
    means = moments[0, 1:] / moments[0, 0]
    variances = torch.linalg.eigvalsh(moments[1:, 1:] / moments[0, 0] - means.outer(means)).clamp_min(0)
    return torch.special.entr(variances / variances.sum())


def az_nas(network: nn.Module, batch: ProxyBatch) -> dict[str, float]:
    moments: dict[int, Any] = defaultdict(int)
    jacobians: dict[int, Any] = defaultdict(int)
    count = len(batch.images)
    for first in range(0, count, batch.batch_size):
        images = range(first, min(first + batch.batch_size, count))
        streams = _residual_streams(network, batch.arch, batch.images[first : images.stop])
        for place, stream in enumerate(streams):
            rows = nn.functional.pad(stream.detach().flatten(0, 1).double(), (1, 0), value=1)
            moments[place] += rows.T @ rows
        for place, (earlier, later) in enumerate(pairwise(streams)):
            if earlier.shape == later.shape:  # across pooling the rows do not correspond
                signs = random_signs(later, batch.seed, place, images)
                (back,) = torch.autograd.grad(later, earlier, signs, retain_graph=True)
                jacobians[place] += back.flatten(0, 1).T @ signs.flatten(0, 1) / (count * later.shape[1])
    gains = [torch.linalg.matrix_norm(jacobian.double(), 2) for jacobian in jacobians.values()]
    return {
        "expressivity": total(map(_spectral_entropy, moments.values())),
        "trainability": total(2 - gain - 1 / gain for gain in gains) / len(gains),
        "complexity": count_flops(batch.arch),
    }
