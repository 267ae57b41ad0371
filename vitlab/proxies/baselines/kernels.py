"""Proxies from the spectrum of a matrix of similarities, between images or between tokens."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

import torch
from torch import Tensor, nn

from vitlab.data.pixels import beside
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.tallies import Pass, Tally
from vitlab.proxies.baselines.weights import gradients
from vitlab.proxies.measures import least_eigenvalues
from vitlab.spaces.architecture import Architecture

MECO_TOKENS = 8
_COLUMNS = 2**14  # of the gradients, that are in float64 at once


def te_score(network: nn.Module, batch: ProxyBatch) -> float:
    """Return minus the condition number of the images' tangent kernel (Chen et al., 2021).

    At most `batch_size` images' gradients are held, or two. With more images, some are computed again.
    """
    count = len(batch.images)
    size = count if count <= batch.batch_size else max(1, batch.batch_size // 2)
    blocks = [slice(first, first + size) for first in range(0, count, size)]
    kernel = batch.images.new_zeros(count, count, dtype=torch.float64)
    for place, columns in enumerate(blocks):
        held = _image_gradients(network, batch.images[columns])
        kernel[columns, columns] = _products(held, held)
        for rows in blocks[place + 1 :]:  # eigvalsh reads only the lower triangle
            kernel[rows, columns] = _products(_image_gradients(network, batch.images[rows]), held)
        del held
    least, most = torch.linalg.eigvalsh(kernel)[[0, -1]].tolist()
    return -most / least if least > 0 else -math.inf


def _image_gradients(network: nn.Module, images: Tensor) -> Tensor:
    """Return the gradient of each image's summed logits: [images, parameters]."""
    weights = list(network.parameters())
    rows = images.new_empty(len(images), sum(weight.numel() for weight in weights))
    for row, image in zip(rows, images.split(1), strict=True):
        torch.cat([slope.flatten() for slope in gradients(network(image).sum(), weights)], out=row)
    return rows


def _products(one: Tensor, other: Tensor) -> Tensor:
    """Return one · otherᵀ in float64."""
    found = one.new_zeros(len(one), len(other), dtype=torch.float64)
    for left, right in zip(one.split(_COLUMNS, 1), other.split(_COLUMNS, 1), strict=True):
        exact = left.double()
        found += exact @ (exact if one is other else right.double()).T
    return found


@dataclass(frozen=True)
class Naswot(Tally):
    """log |det K|, K counting the GELU inputs whose sign two images share (Mellor et al., 2021)."""

    reads = needs = ("m1",)
    kernel: Tensor = field(default_factory=lambda: torch.zeros(()))

    def after(self, passes: Iterable[Pass], seed: int) -> "Naswot":
        kernel, by_pass = self.kernel, list[Sequence[Tensor]]()
        for own in passes:
            by_pass.append([tensor.flatten(1) > 0 for _, tensor in own.features])
            kernel = kernel + sum(0 * tensor.sum() for _, tensor in own.features)  # NaN stays NaN
        for layer in zip(*by_pass, strict=True):
            signs = torch.cat(layer).float().mul_(2).sub_(1)
            # Float32 counts exactly up to 2²⁴.
            agreement = sum((part @ part.T).double() for part in signs.split(2**24, 1))
            kernel = kernel + (agreement + signs.shape[1]) / 2
        return Naswot(kernel)

    def result(self, arch: Architecture) -> Tensor:
        return torch.linalg.slogdet(self.kernel).logabsdet


@dataclass(frozen=True)
class Meco(Tally):
    """The images' mean of Σ (n/8)·λ_min of the Pearson matrix of 8 random tokens (Jiang et al., 2023)."""

    # The outputs of the patch embedding, and of each block's LayerNorms, linear layers and GELU.
    reads = ("ep", "ln_ep_out", "qkv", "mhsa_out", "ln_2_sc_out", "m1", "gelu_out", "m2")
    needs = ("m1",)
    total: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))
    seen: Counter[str] = field(default_factory=Counter)

    def after(self, passes: Iterable[Pass], seed: int) -> "Meco":
        alike = defaultdict(list)  # drawn tokens, in batches of one shape
        for own in passes:
            seen, count = self.seen.copy(), own.images.stop
            for feature, tensor in own.features:
                tokens, rng = tensor.shape[1], Random(f"{seed} {feature} {seen[feature]}")
                drawn = torch.tensor(rng.sample(range(tokens), min(MECO_TOKENS, tokens)))
                alike[tensor.shape[1:]].append(tensor[:, beside(drawn, tensor)])
                seen[feature] += 1
        total = self.total
        for (tokens, _), some in alike.items():
            rows = torch.cat(some)
            total = total + least_eigenvalues(rows, [u := rows.shape[1]])[0].sum() * (tokens / u / count)
        return Meco(total, seen)

    def result(self, arch: Architecture) -> Tensor:
        return self.total
