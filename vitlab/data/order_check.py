"""Whether a model's predictions bear out the order of classes that was assumed for its logits."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest

from vitlab.data.notes import listed
from vitlab.errors import VitlabError

SIGNIFICANCE = 0.002  # ten of ten images in favour of another order are enough
LEAST_GAIN = 0.3  # in mean recall, over the classes that the other order moves
_SPELLED_OUT = 20


def check_class_order(
    labels: np.ndarray, predictions: np.ndarray, classes: Sequence[str], title: str
) -> None:
    """Raise if another assignment of classes to logits explains `predictions` [images] far better."""
    for description, assignment, expected in _rivals(labels, predictions, classes):
        if not _is_far_better(expected, labels, predictions):
            continue
        moved = [f"{classes[label]} is logit {assignment[label]}" for label in np.unique(labels)[:50]]
        order = "FILE, with one name a line in the order of the logits"
        if description == "numeric":
            order = "numeric"
        elif len(classes) <= _SPELLED_OUT:
            order = f"[{','.join(classes[label] for label in np.argsort(assignment))}]"
        raise VitlabError(
            f"dataset: {title} does not name its classes, and its logits are not in the order assumed: that "
            f"gives {100 * np.mean(labels == predictions):.1f}%, and the {description} order "
            f"{100 * np.mean(expected == predictions):.1f}% ({listed(moved)}); state the order that it was "
            f"trained with as dataset.classes={order}"
        )


def _rivals(
    labels: np.ndarray, predictions: np.ndarray, classes: Sequence[str]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each other class order: its name, each class's logit, and each image's expected logit."""
    orders = {"alphabetical": sorted(classes), "case-blind": sorted(classes, key=str.casefold)}
    if all(name.isdecimal() for name in classes):
        orders = {"numeric": sorted(classes, key=int), "text": sorted(classes)}
    for description, order in orders.items():
        position = {name: index for index, name in enumerate(order)}
        assignment = np.array([position[name] for name in classes])
        yield description, assignment, assignment[labels]
    # An assignment fits the images that chose it even by chance, so each half is scored with the other's.
    is_odd = np.empty(len(labels), bool)
    is_odd[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % 2
    odd, even = (
        _best_assignment(labels[half], predictions[half], len(classes)) for half in (is_odd, ~is_odd)
    )
    best = _best_assignment(labels, predictions, len(classes))
    yield "best-fitting", best, np.where(is_odd, even[labels], odd[labels])


def _best_assignment(labels: np.ndarray, predictions: np.ndarray, count: int) -> np.ndarray:
    """Return the logit of each class that gives the highest mean recall. A tie goes to the assumed order."""
    labels, predictions = labels[predictions >= 0], predictions[predictions >= 0]
    used, positions = np.unique(np.concatenate([labels, predictions]), return_inverse=True)
    counts = np.zeros((len(used), len(used)))
    np.add.at(counts, (positions[: len(labels)], positions[len(labels) :]), 1)
    recalls = counts / counts.sum(1, keepdims=True).clip(min=1)
    assignment = np.arange(count)
    assignment[used] = used[linear_sum_assignment(recalls + 1e-9 * np.eye(len(used)), maximize=True)[1]]
    return assignment


def _is_far_better(expected: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> bool:
    moved = expected != labels
    gains = ((expected == predictions).astype(int) - (labels == predictions))[moved]
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    if not wins:
        return False
    # Classes count equally: a model that always answers alike gains nothing from any order.
    sizes = np.bincount(labels[moved])
    mean_gain = np.mean(np.bincount(labels[moved], gains)[sizes > 0] / sizes[sizes > 0])
    chance = binomtest(wins, wins + losses, alternative="greater").pvalue
    return bool(mean_gain >= LEAST_GAIN and chance < SIGNIFICANCE)
