"""The parts of the training images that fit a head, train a trial and judge it. None grows with the set."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from vitlab.data.squares import Resizer
from vitlab.tasks.tailor.images import probe_sample
from vitlab.tasks.tailor.plan import TRIAL_IMAGES

HEAD_IMAGES = 2000  # the most that a ridge head is fitted to


class Part(NamedTuple):
    images: Resizer
    rows: list[int]  # their places in the whole set


class Parts(NamedTuple):
    head: Part
    trial: Part
    judges: list[Resizer]  # validation images, and training images that a trial does not learn from


def parts_of(train: Resizer, val: Resizer | None, seed: int) -> Parts:
    """A trial leaves out a third of each class: a few validation images alone would choose by chance."""
    label_of = train.images.labels.__getitem__
    pool = sorted(_sample(train, TRIAL_IMAGES, seed), key=label_of)
    left_out = {row for _, rows in groupby(pool, label_of) for row in list(rows)[2::3]}
    judges = [_part(val, _sample(val, TRIAL_IMAGES, seed), "judges").images] if val else []
    judges += [_part(train, list(left_out), "judges").images] if left_out else []
    head = _part(train, _sample(train, HEAD_IMAGES, seed), "head")
    return Parts(head, _part(train, [row for row in pool if row not in left_out], "trial"), judges)


def _sample(images: Resizer, count: int, seed: int) -> list[int]:
    numbered = replace(images.images, keys=tuple(range(len(images.images))))
    return list(probe_sample(numbered, count, seed).keys)


def _part(images: Resizer, rows: list[int], name: str) -> Part:
    rows = sorted(rows)
    return Part(images if len(rows) == len(images.images) else images.part(rows, name), rows)
