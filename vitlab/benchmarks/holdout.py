"""How well the predictor does on rows that it was not given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vitlab.benchmarks.correlation import correlate
from vitlab.benchmarks.predictor import Predictor, check_labels


class Holdout(NamedTuple):
    """One random draw of labels. The arrays are over the other measured rows."""

    rows: np.ndarray
    truth: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def spearman(self) -> float | None:
        return correlate(self.mean, self.truth).spearman

    @property
    def coverage(self) -> float:
        return float(((self.low <= self.truth) & (self.truth <= self.high)).mean())

    @property
    def error(self) -> float:
        return float(np.abs(self.mean - self.truth).mean())

    @property
    def regret(self) -> float:
        return float(self.truth.max() - self.truth[self.mean.argmax()])


def holdouts(
    predictor: Predictor, accuracies: Sequence[float], labels: int, trials: int, seed: int
) -> list[Holdout]:
    """Fit the predictor to random draws of labels, and test it on the other rows.

    `accuracies` are those of the predictor's first rows. A draw whose labels are all equal is left out.
    """
    truth, found = np.array(accuracies), []
    check_labels(truth)
    for trial in range(trials):
        given, rows = np.split(np.random.default_rng([seed, trial]).permutation(len(truth)), [labels])
        if np.ptp(truth[given]):
            posterior = predictor.fit(given, truth[given])
            low, high = posterior.interval()
            found.append(Holdout(rows, truth[rows], posterior.mean[rows], low[rows], high[rows]))
    return found
