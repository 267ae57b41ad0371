"""Seeded samples of images and classes. A smaller sample is always part of a larger one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vitlab.data.streams import stream

_IMAGES, _OFFSETS, _CLASSES = range(3)


def spread_order(labels: Sequence[int], seed: int) -> list[int]:
    """Return all indices, shuffled so that any first part holds each class in about its true proportion."""
    places: dict[int, float] = {}
    for label, members in _shuffled_members(labels, seed).items():
        offset = stream(seed, "draw", _OFFSETS, label).random()
        places |= {index: (rank + offset) / len(members) for rank, index in enumerate(members)}
    return sorted(places, key=places.__getitem__)


def of_each_class(labels: Sequence[int], limit: int | None, seed: int) -> list[int]:
    """Return the indices of up to `limit` images of each class, in their own order."""
    return sorted(index for members in _shuffled_members(labels, seed).values() for index in members[:limit])


def some_classes(labels: Iterable[int], count: int, seed: int) -> list[int]:
    return sorted(sorted(set(labels), key=lambda c: stream(seed, "draw", _CLASSES, c).random())[:count])


def _shuffled_members(labels: Sequence[int], seed: int) -> dict[int, list[int]]:
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    return {
        label: stream(seed, "draw", _IMAGES, label).permutation(indices).tolist()
        for label, indices in members.items()
    }
