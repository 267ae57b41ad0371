"""What puts an accuracy in context: chance, the classes' balance, and an interval."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from scipy.stats import binomtest

from vitlab.training.evaluation import Accuracy


class Statistics(NamedTuple):
    """Classification statistics, in percent. The means are over the classes that have images."""

    top1_low: float  # Wilson's 95% interval
    top1_high: float
    balanced_accuracy: float
    macro_f1: float
    majority_share: float  # the top-1 of always answering the commonest class


def confusions(accuracy: Accuracy) -> Counter[tuple[int, int]]:
    """Return the number of images for each pair of label and prediction that occurs."""
    return Counter(zip(accuracy.labels.tolist(), accuracy.predictions.tolist(), strict=True))


def statistics_of(accuracy: Accuracy) -> Statistics:
    pairs = confusions(accuracy)
    sizes, answers = Counter(accuracy.labels.tolist()), Counter(accuracy.predictions.tolist())
    right = {label: pairs[label, label] for label in sizes}
    low, high = binomtest(sum(right.values()), accuracy.n).proportion_ci(method="wilson")
    return Statistics(
        100 * float(low),
        100 * float(high),
        100 * fmean(right[label] / size for label, size in sizes.items()),
        100 * fmean(2 * right[label] / (size + answers[label]) for label, size in sizes.items()),
        100 * max(sizes.values()) / accuracy.n,
    )
