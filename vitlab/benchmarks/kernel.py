"""The predictor's prior over accuracies, as a sum of kernels. No label enters here.

Each kernel is given by a matrix Φ, [architectures, features], as ΦΦᵀ. Genes enter as logarithms, so one
scale serves every space: a tenth more width is expected to matter about as much as a tenth more depth.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from vitlab.spaces.arrays import BlockArrays

# Prior deviations, relative to that of the slope in log width. The same for every table.
SCALES = {
    "width": 1.0,
    "depth": 1.0,
    "width curve": 0.35,
    "depth curve": 0.5,
    "width by depth": 0.1,
    "heads": 0.6,
    "heads along depth": 0.6,
    "heads by block": 0.25,
    "ratio": 1.0,
    "ratio along depth": 0.7,
    "ratio by block": 0.35,
    "blocks by width": 0.3,
    "stages": 0.7,
}
PROXY_SHARE = 0.3  # each proxy's deviation, over that of the genes together
SMOOTHNESS = 0.12  # the share of the depth over which blocks act alike
CURVE_SPAN = 0.5  # likewise, of the range of widths or depths
KNOTS = 9
Kernels = dict[str, np.ndarray]


def kernel_features(genes: Kernels, proxies: Sequence[np.ndarray] = ()) -> Kernels:
    """Return the kernels of whatever varies, scaled to a total variance of 1 over the architectures."""
    groups = dict(genes)
    spread = _deviation(*groups.values())
    for index, column in enumerate(proxies):
        groups[f"proxy {index}"] = PROXY_SHARE * spread * _standardised(column)[:, None]
    total = _deviation(*groups.values())
    return {name: matrix / total for name, matrix in groups.items() if _deviation(matrix) > 1e-9 * total}


def gene_kernels(genes: Sequence[Mapping[str, float | str]]) -> Kernels:
    """Return kernels from each architecture's named genes. A gene with text values is a category."""
    kernels = {}
    for name in genes[0]:
        values = np.array([own[name] for own in genes])
        if values.dtype.kind == "U":
            kernels[name] = _centred(values[:, None] == np.unique(values))
        else:
            line = _standardised(np.log(values) if (values > 0).all() else values.astype(float))
            kernels[name], kernels[f"{name} curve"] = line[:, None], SCALES["depth curve"] * _curve(line)
    return kernels


def block_kernels(blocks: BlockArrays) -> Kernels:
    """Return kernels from the architectures' block shapes."""
    present, depths = blocks.present, blocks.depths
    widths = blocks.of(lambda shape: math.log(shape.width))
    width, depth = widths.sum(1) / depths, np.log(depths)
    place = (np.arange(present.shape[1]) + 0.5) / present.shape[1]
    smooth = _smooth_basis(place, place, SMOOTHNESS)
    # Later blocks matter more, but for the last ones, which only the deepest networks have.
    weights = (place * present.mean(0)) ** 2

    def deviations(values: np.ndarray) -> np.ndarray:
        return _centred(np.where(present, values - values[present].mean(), 0)) / depths.mean()

    heads = deviations(blocks.of(lambda shape: math.log(shape.heads))) * weights / weights.mean()
    ratio = (
        deviations(blocks.of(lambda shape: math.log(shape.hidden / shape.width))) * weights / weights.mean()
    )
    stages = (widths - width[:, None], blocks.of(lambda shape: math.log(shape.tokens)))  # between stages
    features = {
        "width": width[:, None],
        "depth": depth[:, None],
        "width curve": _curve(width),
        "depth curve": _curve(depth),
        "width by depth": (_standardised(width) * _standardised(depth))[:, None]
        * math.sqrt(width.std() * depth.std()),
        "blocks by width": np.stack([heads.sum(1), ratio.sum(1)], 1) * _standardised(width)[:, None],
        "stages": np.hstack([deviations(values) @ smooth for values in stages]),
    }
    for name, values in (("heads", heads), ("ratio", ratio)):
        features[name] = values.sum(1, keepdims=True)
        features[f"{name} along depth"], features[f"{name} by block"] = values @ smooth, values
    return {name: SCALES[name] * _centred(matrix) for name, matrix in features.items()}


def _smooth_basis(points: np.ndarray, knots: np.ndarray, span: float) -> np.ndarray:
    """Return Nyström features of a squared-exponential kernel, which are exact at the knots."""

    def kernel(x: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((x[:, None] - knots) / span) ** 2)

    variances, directions = np.linalg.eigh(kernel(knots))
    kept = variances > 1e-4 * variances.max()
    return kernel(points) @ (directions[:, kept] / np.sqrt(variances[kept]))


def _curve(values: np.ndarray) -> np.ndarray:
    """Return smooth functions of `values` without their straight part, as widely spread as `values`."""
    if len(np.unique(values.round(9))) < 3:
        return np.zeros((len(values), 1))
    knots, line = np.linspace(values.min(), values.max(), KNOTS), _standardised(values)
    basis = _centred(_smooth_basis(values, knots, CURVE_SPAN * float(np.ptp(values))))
    basis -= np.outer(line, line @ basis / len(line))
    return basis * (values.std() / _deviation(basis))


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(0)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return `values` with mean 0 and deviation 1, or zeros if only rounding tells them apart."""
    spread = values.std()
    return _centred(values) / spread if spread > 1e-9 * np.abs(values).max() else np.zeros(len(values))


def _deviation(*matrices: np.ndarray) -> float:
    return math.sqrt(sum(np.square(matrix).sum() / len(matrix) for matrix in matrices))
