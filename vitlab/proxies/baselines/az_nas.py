"""The three parts of AZ-NAS (Lee and Ham, 2024), from the residual stream after each sublayer."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vitlab.proxies.baselines.tallies import Pass, Tally
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops


def random_signs(like: Tensor, seed: int, place: int, images: Iterable[int]) -> Tensor:
    """Return random ±1 in the shape of `like`.

    Each image has its own draw, so that batching changes nothing.
    """
    draws = [np.random.default_rng([seed, place, image]).integers(2, size=like.shape[1:]) for image in images]
    return torch.from_numpy(2 * np.stack(draws) - 1).to(like)


def _spectral_entropy(moments: Tensor) -> Tensor:
    """Return the terms of the entropy of the covariance's normalised eigenvalues.

    `moments` is XᵀX, for an X whose first column is ones.
    """
    means = moments[0, 1:] / moments[0, 0]
    variances = torch.linalg.eigvalsh(moments[1:, 1:] / moments[0, 0] - means.outer(means)).clamp_min(0)
    return torch.special.entr(variances / variances.sum())


def _largest_singular_value(matrix: Tensor) -> Tensor:
    """Return it from the Gram matrix in float64, which is faster than an SVD."""
    exact = matrix.double()
    return torch.linalg.eigvalsh(exact.T @ exact)[-1].sqrt()


@dataclass(frozen=True)
class AzNas(Tally):
    reads = needs = ("sc_msa_out", "sc_mlp_out")
    has_gradients = True
    entropies: tuple[Tensor, ...] = ()  # one for each stream so far
    gains: tuple[Tensor, ...] = ()
    ends_in_stream: bool = False

    def after(self, passes: Iterable[Pass], seed: int) -> "AzNas":
        moments: dict[int, Any] = defaultdict(int)
        jacobians: dict[int, Any] = defaultdict(int)
        for own in passes:
            streams = [tensor for _, tensor in own.features]
            for place, stream in enumerate(streams):
                rows = nn.functional.pad(stream.detach().flatten(0, 1).double(), (1, 0), value=1)
                moments[place] += rows.T @ rows
            pairs = pairwise([own.input, *streams] if self.ends_in_stream else streams)
            for place, (earlier, later) in enumerate(pairs, len(self.entropies) - self.ends_in_stream):
                if earlier.shape == later.shape:  # across pooling the rows do not correspond
                    signs = random_signs(later, seed, place, own.images)
                    (back,) = torch.autograd.grad(later, earlier, signs, retain_graph=True)
                    jacobians[place] += back.flatten(0, 1).T @ signs.flatten(0, 1) / later.shape[1]
        return AzNas(
            (*self.entropies, *(_spectral_entropy(sums).sum() for sums in moments.values())),
            (*self.gains, *(_largest_singular_value(sums) / own.images.stop for sums in jacobians.values())),
            bool(streams) and streams[-1] is own.output,
        )

    def result(self, arch: Architecture) -> dict[str, Tensor | float]:
        gains = torch.stack(self.gains)
        return {
            "expressivity": torch.stack(self.entropies).sum(),
            "trainability": (2 - gains - 1 / gains).mean(),
            "complexity": count_flops(arch),
        }
