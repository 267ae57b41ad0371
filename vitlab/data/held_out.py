"""Splits that figures can be trusted on: no held-out image is one that the model learns or learnt from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from vitlab.data.contents import bit_depth_of, digests, readable, with_bit_depth
from vitlab.data.imageset import ImageSet
from vitlab.data.notes import listed
from vitlab.data.source import Source, Split
from vitlab.data.splits import SplitReader, validation_indices
from vitlab.errors import VitlabError

_FEWEST_TO_SPARE = 9  # training images in a typical class
_NAMES = {"val": "validation", "test": "test", "all": "held-out"}


class History(NamedTuple):
    """What a model remembers of its training images."""

    digests: np.ndarray = np.empty(0, np.uint64)
    bit_depth: int | None = None  # of those in 16-bit files


@dataclass(frozen=True)
class Splits:
    """A held-out split is None where there is none, or none of its images is left."""

    train: ImageSet
    val: ImageSet | None
    test: ImageSet | None
    bit_depth: int | None = None
    found: Mapping[Split, ImageSet] = field(default_factory=dict)  # each split before any image was left out
    left_out: Mapping[Split, str] = field(
        default_factory=dict
    )  # by split, a sentence that says which and why

    @property
    def reported(self) -> Split:
        """The split that a trained model's accuracy is given for."""
        return "test" if self.test else "val"

    def left_out_of(self, split: Split) -> int:
        return len(self.found.get(split, ())) - len(getattr(self, split) or ())


class Evaluated(NamedTuple):
    split: str  # train, val or test; or all, for a data set without held-out splits
    images: ImageSet
    left_out: int


def open_splits(source: Source, seed: int, history: History, *, with_test: bool = True) -> Splits:
    """Return the splits for training a model that has learnt from `history` so far."""
    reader = SplitReader(source, seed)
    wanted: list[Split] = [
        "train",
        *(s for s in reader.available if s == "val" or (s == "test" and with_test)),
    ]
    found = {
        split: readable(reader.read(split, survey=True, seen=history.digests), source.skip_unreadable)
        for split in wanted
    }
    bits = source.bit_depth or bit_depth_of(reader.surveyed("train")) or history.bit_depth
    bits = bits or next(filter(None, (bit_depth_of(images) for images in found.values() if images)), None)
    found = {split: with_bit_depth(images, bits) for split, images in found.items() if images}
    kept: dict[str, ImageSet] = {}
    left_out, others = {}, digests(found["train"])
    for split in wanted[1:]:
        if split not in found:
            left_out[split] = "There are no validation images: the model has trained on all the candidates."
            continue
        kept[split], sentence = _without_known(found[split], split, history.digests, others)
        others = np.concatenate([others, digests(found[split])])
        if sentence:
            left_out[split] = sentence
    return Splits(found["train"], kept.get("val") or None, kept.get("test") or None, bits, found, left_out)


def open_evaluated(source: Source, split: Split | Literal["auto"], seed: int, history: History) -> Evaluated:
    """Return the images to evaluate a model on.

    `auto` is the test split, else the validation split, else all the images. Only `train` keeps images that
    the model has trained on.
    """
    reader = SplitReader(source, seed)
    stored = reader.store.splits
    if split == "auto" and stored == ("train",):
        name, images = "all", reader.surveyed("train")
    else:
        split = (stored[-1] if stored else "test") if split == "auto" else split
        name, images = split, reader.read(split, survey=True, seen=history.digests)
    if not images:
        raise VitlabError("dataset: there are no validation images, as the model has trained on all of them")
    images = readable(images, source.skip_unreadable)
    # A published data set is evaluated whole, as everyone reports it, unless the model has seen its images.
    is_users = source.name == "folder" or (source.targets and not source.is_data_module)
    earlier = [
        reader.read(other, survey=True, seen=history.digests)
        if other == "train" and name == "val"
        else reader.surveyed(other)
        for other in stored
        if is_users and other in {"val": ["train"], "test": ["train", "val"]}.get(name, ())
    ]
    bits = (
        source.bit_depth
        or history.bit_depth
        or next(filter(None, map(bit_depth_of, [*earlier, images])), None)
    )
    images = with_bit_depth(images, bits)
    if name == "train":
        return Evaluated(name, images, 0)
    others = np.concatenate([digests(other) for other in (None, *earlier)])
    kept, sentence = _without_known(images, name, history.digests, others)
    if not kept:
        raise VitlabError(f"dataset: {sentence} evaluate.split=train measures training images as such")
    return Evaluated(name, kept.noting(sentence) if sentence else kept, len(images) - len(kept))


def _without_known(
    images: ImageSet, split: str, seen: np.ndarray, others: np.ndarray
) -> tuple[ImageSet, str]:
    """The images that are neither `seen` by the model nor in `others`, and a sentence on the rest."""
    is_seen, is_shared = np.isin(digests(images), seen), np.isin(digests(images), others)
    is_known = is_seen | is_shared
    if not is_known.any():
        return images, ""
    causes = [
        *(["the model has trained on them"] if is_seen.any() else []),
        *(["the same pictures are in another split"] if (is_shared & ~is_seen).any() else []),
    ]
    kind, cause = _NAMES[split], ", or ".join(causes)
    if is_known.all():
        sentence = f"There is no {kind} figure: all {images.in_words(split)} are left out, as {cause}."
    else:
        examples = listed((images.keys[index] for index in np.flatnonzero(is_known)), 3)
        sentence = f"Left out {is_known.sum():,} of {images.in_words(split)}, as {cause}: {examples}."
    return images.subset(np.flatnonzero(~is_known).tolist()), sentence


def with_test_split(splits: Splits, fraction: float, seed: int, history: History) -> Splits:
    """Return splits whose final figure comes from images that chose nothing.

    Without a test split, the validation images become it, and others are held out of the training images.
    Classes that are too small to spare both leave the splits as they are.
    """
    train = splits.train
    if splits.test or not splits.val or np.median(np.bincount(train.labels)) < _FEWEST_TO_SPARE:
        return splits
    own = digests(train)
    values, counts = np.unique(own, return_counts=True)
    is_known = np.isin(own, np.concatenate([history.digests, values[counts > 1]]))
    held = validation_indices(train.labels, fraction or 0.1, seed, is_known)
    if not held:
        return splits
    rest = train.subset([index for index in range(len(train)) if index not in held]).noting(
        f"There is no test split, so the {len(splits.val):,} validation images serve as one, and "
        f"{len(held):,} more training images are held out to choose the model."
    )
    return replace(splits, train=rest, val=train.subset(sorted(held)), test=splits.val)
