"""Entropy and minimum eigenvalue of batches of feature matrices (the paper's Algorithm 1).

The variables are the rows of the [batch, variables, length] tensors here.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor

from vitlab.models.kernels.library import compiled, is_readable

KERNEL = Path(__file__).with_name("softmax_entropy.cpp")
KERNEL_LENGTH, KERNEL_NUMBERS = 16, 2**14  # it needs a whole vector, and a feature that repays its compiling
LOG2_E = math.log2(math.e)
ZERO_EIGENVALUE = 1e-10  # below it lies only rounding noise, which must not rank architectures


def softmax_entropy(x: Tensor) -> Tensor:
    """Return the entropy of each softmax, as log Z − E[x], in a few passes.

    It works in base 2, because exp2 is twice as fast as exp on some CPUs.
    """
    exponents = torch.add(x.amax(-1, keepdim=True).mul_(-LOG2_E), x, alpha=LOG2_E)
    weights = exponents.exp2()
    total = weights.sum(-1)
    return (total.log2() - weights.mul_(exponents).sum(-1) / total) / LOG2_E


def _compiled_softmax_entropy(x: Tensor) -> Tensor | None:
    """Return `softmax_entropy(x)` by one pass over memory, or None where torch is to compute it."""
    is_worthwhile = x.shape[-1] >= KERNEL_LENGTH and math.prod(x.shape[1:]) >= KERNEL_NUMBERS
    if not (is_worthwhile and is_readable(x) and x.is_contiguous() and (library := compiled(KERNEL))):
        return None
    found = x.new_empty(x.shape[:-1], dtype=torch.float32)
    library("softmax_entropy", x, x.dtype == torch.bfloat16, found.numel(), x.shape[-1], found)
    return found


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _entropy_of_shares(amounts: Tensor) -> Tensor:
    total = amounts.sum(-1, keepdim=True).clamp_min(torch.finfo(amounts.dtype).tiny)
    return torch.special.entr(amounts / total).sum(-1)


def abs_entropy(x: Tensor) -> Tensor:
    return _entropy_of_shares(x.abs())


def histogram_entropy(x: Tensor) -> Tensor:
    """Return each variable's entropy over ⌈√length⌉ equal bins between its least and greatest value."""
    bins = math.ceil(math.sqrt(x.shape[-1]))
    low, high = x.amin(-1, keepdim=True), x.amax(-1, keepdim=True)
    index = ((x - low) / (high - low) * bins).nan_to_num_(0).clamp_(0, bins - 1).long()
    counts = x.new_zeros(*x.shape[:-1], bins).scatter_add_(-1, index, x.new_ones(()).expand_as(x))
    return _entropy_of_shares(counts) + 0 * (high - low)[..., 0]  # keeps a non-finite input non-finite


ENTROPIES = {"softmax": softmax_entropy, "abs": abs_entropy, "histogram": histogram_entropy}


def lowest_entropies(x: Tensor, estimator: str, us: Sequence[int]) -> list[Tensor]:
    """Return, for each u, the sum of the u lowest entropies: [batch]."""
    entropies = _compiled_softmax_entropy(x) if estimator == "softmax" else None
    if entropies is None:
        entropies = ENTROPIES[estimator](_widened(x))
    if max(us) == 1:
        return [entropies.amin(-1).double()]
    sums = entropies.neg_().topk(max(us)).values.double().cumsum(-1).neg_()  # NaN sorts first
    return [sums[:, u - 1] for u in us]


def _standardised(x: Tensor) -> Tensor:
    """Return rows of zero mean and unit length, whose products are Pearson correlations."""
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.linalg.vector_norm(centred, dim=-1, keepdim=True)


def least_eigenvalues(x: Tensor, us: Sequence[int]) -> list[Tensor]:
    """Return, for each u, λ_min of the Pearson matrix of the u least correlated variables: [batch].

    Constant variables are left out. Where all are constant, λ_min is 0; at u = 1 it is always 1.
    """
    ones = x.new_ones(len(x), dtype=torch.float64)
    if max(us) == 1:
        return [ones]
    varies = x.amax(-1) > x.amin(-1)
    rows = _standardised(x).masked_fill_(~varies[..., None], 0).nan_to_num_(0, 0, 0)
    correlated = (rows @ rows.mT).abs_().sum(-1).masked_fill_(~varies, math.inf)
    order = correlated.argsort(dim=-1, stable=True)[:, : max(us)]
    kept = _standardised(x.take_along_dim(order[..., None], 1).double())
    kept = kept.masked_fill_(~varies.gather(1, order)[..., None], 0).nan_to_num_(0, 0, 0)
    pearson = kept @ kept.mT
    pearson.diagonal(dim1=1, dim2=2).fill_(1)  # a left-out variable adds an eigenvalue of 1, never the least
    non_finite = 0 * x.sum((1, 2)).double()

    def least(u: int) -> Tensor:
        value = torch.linalg.eigvalsh(pearson[:, :u, :u])[:, 0]
        return torch.where(varies.any(-1) & (value > ZERO_EIGENVALUE), value, 0) + non_finite

    return [least(u) if u > 1 else ones for u in us]


def measure(feature: Tensor, axis: str, kind: str, us: Sequence[int]) -> Tensor:
    """Return (n/u)·F of a feature for each of the distinct `us`: [batch, len(us)].

    The feature is [batch, tokens, channels]. Its statistics have 32 bits or more, even if it has 16.
    """
    x = feature if axis == "token" else feature.mT
    if kind == "min_eigen":
        with torch.autocast(x.device.type, enabled=False) if x.device.type != "meta" else nullcontext():
            values = least_eigenvalues(_widened(x), us)
    else:
        values = lowest_entropies(x, kind, us)
    return torch.stack([value * (x.shape[1] / u) for value, u in zip(values, us, strict=True)], 1)
