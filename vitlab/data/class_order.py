"""The order of classes that `dataset.classes` states."""

from collections.abc import Sequence
from dataclasses import replace

from vitlab.data.imageset import ImageSet
from vitlab.data.layouts.names import composed
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError
from vitlab.storage.locations import user_path
from vitlab.storage.text import read_text

NUMERIC = "numeric"


def relabelled(images: ImageSet, classes: Sequence[str], positions: dict[int, int]) -> ImageSet:
    """Return the images with other classes. `positions` maps each label that occurs to its new one."""
    return replace(images, classes=tuple(classes), labels=tuple(positions[label] for label in images.labels))


def in_stated_order(images: ImageSet, stated: Sequence[str] | str) -> ImageSet:
    """Return the images with their classes in the order that the user states.

    `stated` is a list of names, a file with one a line, or `numeric`. Labels that are numbers index it.
    """
    classes = stated_names(stated, images.classes)
    position = {composed(name): index for index, name in enumerate(classes)}
    if len(position) < len(classes):
        twice = next(name for index, name in enumerate(classes) if position[composed(name)] != index)
        raise VitlabError(f"dataset.classes: lists {twice} twice")
    if not any(name.isdecimal() for name in classes):
        position |= {
            name: int(name) for name in images.classes if name.isdecimal() and int(name) < len(classes)
        }
    present = {label: composed(images.classes[label]) for label in sorted(set(images.labels))}
    if strays := [name for name in present.values() if name not in position]:
        raise VitlabError(
            f"dataset.classes: lacks {counted(len(strays), 'class')} of the data set ({listed(strays)})"
        )
    ordered = relabelled(images, classes, {label: position[name] for label, name in present.items()})
    return replace(ordered, has_stated_order=True)


def stated_names(stated: Sequence[str] | str, found: Sequence[str]) -> list[str]:
    """Return the names that `dataset.classes` gives. `numeric` orders those `found`."""
    if not isinstance(stated, str):
        return list(stated)
    if stated != NUMERIC:
        return [line.strip() for line in read_text(user_path(stated)).splitlines() if line.strip()]
    if strays := [name for name in found if not name.isdecimal()]:
        raise VitlabError(f"dataset.classes={NUMERIC}: these classes are no numbers: {listed(strays)}")
    return sorted(found, key=int)
