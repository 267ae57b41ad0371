"""The list of (image, label, split) that every layout gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vitlab.data.source import Split


class Sample(NamedTuple):
    image: str  # a path relative to the root, with forward slashes
    label: str | None  # None: unlabelled
    split: Split | None  # None: the layout does not say, so it is training data


@dataclass(frozen=True)
class Samples:
    """The samples that were found in a folder. `origin` completes the sentence "The folder has ..."."""

    root: Path
    samples: Sequence[Sample]
    origin: str
    classes: Sequence[str] | None = None  # in the order of their indices, where the layout states one
    empty_classes: Mapping[Split | None, set[str]] = field(default_factory=dict)  # named, without images
    notes: Sequence[str] = ()
