"""Which of a model's logits each class of a data set stands for."""

from collections import Counter
from typing import NamedTuple, Protocol

from vitlab.data.class_order import relabelled
from vitlab.data.imagenet import has_imagenet_classes, imagenet_classes, with_imagenet_labels
from vitlab.data.imageset import ImageSet
from vitlab.data.layouts.names import composed
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError

IMAGENET_CLASSES = 1000
TRANSFER = "+experiment=transfer trains a head for them"


class Head(Protocol):
    """A model's description of its output classes."""

    @property
    def title(self) -> str: ...

    @property
    def class_count(self) -> int: ...

    @property
    def classes(self) -> tuple[str, ...] | None: ...


class Matched(NamedTuple):
    images: ImageSet  # labelled by the positions of the model's logits
    is_assumed: bool  # neither the model nor the user states the order, so predictions must confirm it


def match_classes(images: ImageSet, head: Head, remedy: str = TRANSFER) -> Matched:
    count, names = head.class_count, images.classes
    if not count:
        raise VitlabError(f"{head.title}: has no head, so it predicts no classes; {remedy}")
    if head.classes is not None and names == head.classes:
        return Matched(images, False)
    if head.classes and count == len(names) == 2 and head.classes[0] == f"not {head.classes[1]}":
        # A lone logit with one name: any other class is the negative one.
        positive = {
            label: int(composed(name) == composed(head.classes[1])) for label, name in enumerate(names)
        }
        if sum(positive.values()) == 1:
            return Matched(relabelled(images, head.classes, positive), False)
    is_assumed = not images.has_stated_order
    if head.classes is None and images.has_stated_order and len(names) == count:
        return Matched(images, False)
    if (
        head.classes in (None, imagenet_classes())
        and count == IMAGENET_CLASSES
        and has_imagenet_classes(images)
    ):
        return Matched(with_imagenet_labels(images), head.classes is None)
    are_indices = all(name.isdecimal() and int(name) < count for name in names)
    has_numbers_as_names = any(name.isdecimal() for name in head.classes or ())
    if (
        are_indices
        and not has_numbers_as_names
        and (count == IMAGENET_CLASSES or len(names) < count or head.classes)
    ):
        classes = head.classes or tuple(map(str, range(count)))
        numbered = relabelled(images, classes, dict(enumerate(map(int, names))))
        return Matched(numbered.noting("The classes' numbers are taken as the indices of the logits."), True)
    if head.classes is not None:
        return Matched(_by_name(images, head.classes, head.title, remedy), False)
    if count != len(names):
        hint = "name ImageNet's by their WordNet ids or indices, " if count == IMAGENET_CLASSES else ""
        raise VitlabError(
            f"dataset: has {counted(len(names), 'class')} ({listed(names)}), but {head.title} predicts "
            f"{count:,}; {hint}list all of the model's in dataset.classes, or {remedy}"
        )
    note = f"{head.title} does not name its classes, so they are taken in this order: {listed(names)}."
    return Matched(images.noting(note), is_assumed)


def _by_name(images: ImageSet, classes: tuple[str, ...], title: str, remedy: str) -> ImageSet:
    known = Counter(map(composed, classes))
    present = {label: composed(images.classes[label]) for label in sorted(set(images.labels))}
    if strays := [name for name in present.values() if name not in known]:
        raise VitlabError(
            f"dataset: has {counted(len(strays), 'class')} that {title} does not know ({listed(strays)}); "
            f"its classes are {listed(classes)}; {remedy}"
        )
    if repeated := [name for name in present.values() if known[name] > 1]:
        raise VitlabError(f"dataset: {title} has several classes named {repeated[0]}; remove that folder")
    position = {composed(name): index for index, name in enumerate(classes)}
    return relabelled(images, classes, {label: position[name] for label, name in present.items()}).noting(
        f"Matched {counted(len(present), 'class')} by name to the model's {len(classes):,}."
    )
