"""A Gaussian process that ranks many architectures from a few measured ones.

Its kernels have finitely many features, so it is solved as a Bayesian linear model, whose cost grows
only linearly with labels and candidates. Twenty labels cannot pin down each kernel's scale or the
noise, so none is optimised: a fixed set of draws from their prior is averaged, weighted by evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from vitlab.benchmarks.kernel import Kernels, kernel_features
from vitlab.errors import VitlabError

FEWEST_LABELS = 5
LEVEL = 0.9
FENCE = 1.5  # interquartile ranges
DRAWS = 128
NOISE = 0.25  # its typical deviation, over that of the signal
SCALE_DOUBT = 0.6  # the prior deviation of the logarithm of each scale, and of the noise's


@dataclass(frozen=True, eq=False)
class Posterior:
    """Arrays by architecture are in the predictor's order."""

    features: np.ndarray  # [architectures, features], less their mean over the labelled ones
    mean: np.ndarray
    covariance: np.ndarray  # of the features' weights
    noise: float  # the variance that no feature explains
    labels: int

    @cached_property
    def variance(self) -> np.ndarray:
        """Return the variance of the mean, which more measurements would lower."""
        return ((self.features @ self.covariance) * self.features).sum(1).clip(0)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds within which a measurement falls nine times in ten."""
        quantile = stats.t.ppf((1 + LEVEL) / 2, self.labels - 1)
        margin = quantile * np.sqrt(self.variance + self.noise * (1 + 1 / self.labels))
        return self.mean - margin, self.mean + margin

    def awaiting(self, row: int) -> "Posterior":
        """Return the posterior as if `row` had been measured, and had come out as expected."""
        link = self.covariance @ self.features[row]
        learnt = np.outer(link, link) / (self.features[row] @ link + self.noise)
        return replace(self, covariance=self.covariance - learnt)


def check_labels(values: ArrayLike) -> None:
    labels = np.asarray(values, dtype=float)
    if len(labels) < FEWEST_LABELS:
        raise VitlabError(
            f"the predictor needs at least {FEWEST_LABELS} measured architectures and has {len(labels)}; "
            "measure more, or rank without any by proxy=recommended"
        )
    if np.ptp(labels) == 0:
        raise VitlabError(
            f"all {len(labels):,} measurements are {labels[0]:g}, so there is no order to learn; "
            "measure architectures that differ more, or keep more digits"
        )


class Predictor:
    """Predicts accuracies from measured ones.

    `genes` describe the measured architectures and the candidates; `proxies` are their scores.
    """

    def __init__(self, genes: Kernels, proxies: Sequence[np.ndarray] = ()) -> None:
        rows = len(next(iter(genes.values())))
        groups = list(kernel_features(genes, proxies).values()) or [np.zeros((rows, 1))]
        self.features = np.hstack(groups)
        # [draws, features]: each weight's prior deviation, in units of the noise's.
        self.scales = np.repeat(_scale_draws(len(groups)), [group.shape[1] for group in groups], axis=1)

    def fit(self, rows: ArrayLike, values: ArrayLike) -> Posterior:
        """Return the posterior. The priors (flat mean, Jeffreys' noise) ignore the labels' unit."""
        check_labels(values)
        rows, labels = np.asarray(rows), _without_collapses(np.asarray(values, dtype=float))
        features, centred = self.features - self.features[rows].mean(0), labels - labels.mean()
        # Each draw is solved in the span of the labelled features, which few labels keep small.
        basis, known = np.linalg.qr(features[rows])
        seen, freedom = basis.T @ centred, len(labels) - 1
        variances = np.square(self.scales)
        links = known * variances[:, None]
        roots = np.linalg.cholesky(np.eye(len(known)) + links @ known.T)
        whitening = np.linalg.inv(roots)
        gains, surprises = whitening @ links, whitening @ seen
        weights = np.einsum("dk,dkf->df", surprises, gains)
        noises = (np.square(centred - basis @ seen).sum() + np.square(surprises).sum(1)) / freedom
        volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
        shares = special.softmax(-volumes - freedom * np.log(noises) / 2)
        disagreement = weights - shares @ weights
        learnt = (gains * np.sqrt(shares * noises)[:, None, None]).reshape(-1, known.shape[1])
        covariance = np.diag(shares * noises @ variances) - learnt.T @ learnt
        covariance += (disagreement.T * shares) @ disagreement
        mean = labels.mean() + features @ (shares @ weights)
        return Posterior(features, mean, covariance, float(shares @ noises), len(labels))


def _without_collapses(labels: np.ndarray) -> np.ndarray:
    """Return `labels` raised to Tukey's lower fence, so that one diverged run does not decide the fit."""
    lower, upper = np.percentile(labels, [25, 75])
    return labels.clip(lower - FENCE * (upper - lower)) if upper > lower else labels


@cache
def _scale_draws(kernels: int) -> np.ndarray:
    """Return scales [draws, kernels], evenly spread over a log-normal prior."""
    points = stats.qmc.Sobol(kernels + 1, scramble=False).random(DRAWS) + 0.5 / DRAWS
    factors = np.exp(SCALE_DOUBT * stats.norm.ppf(points))
    return factors[:, 1:] / (NOISE * factors[:, :1])
