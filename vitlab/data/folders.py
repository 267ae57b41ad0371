"""A user's own image folder: which splits and classes it has."""

import unicodedata
from collections import Counter
from pathlib import Path

from vitlab.data.imageset import ImageSet
from vitlab.data.notes import counted, listed
from vitlab.data.roots import given_root
from vitlab.data.scanning import (
    find_images,
    ignored_notes,
    list_folder,
    scan_classes,
    scan_unlabelled,
    unwrap,
)
from vitlab.data.source import SPLITS, Source, Split
from vitlab.data.store import Store
from vitlab.errors import VitlabError

_SPLIT_OF: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class ImageFolder(Store):
    def __init__(self, source: Source) -> None:
        if source.root is None:
            raise VitlabError("dataset.root: dataset=folder needs a folder or an archive of images")
        self.root = unwrap(given_root(source.root), _is_split_or_class)
        named = _split_folders(self.root)
        self.folders = named or {"train": self.root}
        self.class_folders = {split: _class_folders(folder) for split, folder in self.folders.items()}
        self.splits = tuple(split for split in SPLITS if self.class_folders.get(split))

        self.notes = self._notes_on_splits() if named else []
        if not self.splits:
            found = "no images sorted into class folders (<class>/<image> or train/<class>/<image>)"
        elif named:
            found = ", ".join(f"{self.folders[split].name}/" for split in self.splits)
        else:
            found = "class folders and no split folders"
        self.description = f"{self.root} has {found}"

    def read(self, split: Split) -> ImageSet:
        classes = self._classes()
        notes = [f"{self.description}.", *self.notes]
        if len(classes) == 1:
            notes.append(f"Warning: {classes[0]} is the only class.")
        elif all(name.isdecimal() for name in classes) and classes != sorted(classes, key=int):
            notes.append(f"Warning: the class names are numbers, but are indexed as text: {listed(classes)}.")
        return scan_classes(self.folders[split], classes).noting(*notes)

    def unlabelled(self) -> ImageSet | None:
        for split in SPLITS:
            if split in self.splits:
                return None
            if split in self.folders and (not self.splits or list_folder(self.folders[split]).images):
                return scan_unlabelled(self.folders[split]).as_training_images(split)
        return None

    def _classes(self) -> list[str]:
        """One list for all splits, so that a class missing from one of them shifts no index."""
        known = {name for split in ("train", "val") for name in self.class_folders.get(split, ())}
        in_test = self.class_folders.get("test", [])
        if not known:
            return in_test
        test = self.folders.get("test", self.root)
        if strays := [name for name in in_test if name not in known and find_images(test / name, Counter())]:
            raise VitlabError(
                f"{test}: has {counted(len(strays), 'class')} found only in the test split "
                f"({listed(strays)}); rename or remove them. The other splits have: {listed(sorted(known))}"
            )
        in_train = set(self.class_folders.get("train", ()))
        spelling = {_folded(name): name for name in in_train}
        for name in sorted(known - in_train):
            if twin := spelling.get(_folded(name)):
                raise VitlabError(
                    f"{self.folders['val'] / name}: this class is spelt {twin!a} in the training split and "
                    f"{name!a} here; use one spelling"
                )
        if in_train and (in_val := self.class_folders.get("val")) and in_train.isdisjoint(in_val):
            raise VitlabError(
                f"{self.folders['val']}: none of its folders ({listed(in_val)}) is a class of the training "
                f"split ({listed(sorted(in_train))}); sort its images into those, or move it away"
            )
        return sorted(known)

    def _notes_on_splits(self) -> list[str]:
        listing = list_folder(self.root)
        notes = ignored_notes(self.root, listing.ignored)
        others = [f"{name}/" for name in listing.folders if name.lower() not in _SPLIT_OF] + listing.images
        if others:
            notes.append(
                f"Warning: ignored {counted(len(others), 'item')} beside the splits in {self.root}: "
                f"{listed(others)}."
            )
        for split, folder in self.folders.items():
            if split not in self.splits:
                notes.append(f"Warning: ignored {folder}, which is not sorted into class folders.")
        return notes


def _is_split_or_class(folder: Path) -> bool:
    return folder.name.lower() in _SPLIT_OF or not list_folder(folder).folders


def _split_folders(root: Path) -> dict[Split, Path]:
    folders = list_folder(root).folders
    names = [name for name in folders if name.lower() in _SPLIT_OF]
    if len(names) == 1 and len(folders) > 1 and not _class_folders(root / names[0]):
        return {}  # a class among others: CIFAR-100 has one called "train"
    found: dict[Split, Path] = {}
    for name in names:
        split = _SPLIT_OF[name.lower()]
        if split in found:
            raise VitlabError(
                f"{root}: both {found[split].name}/ and {name}/ could be the {split} split; keep one"
            )
        found[split] = root / name
    # Unzipping train.zip often leaves train/train/.
    return {
        split: folder / folder.name if list_folder(folder).folders == [folder.name] else folder
        for split, folder in found.items()
    }


def _class_folders(folder: Path) -> list[str]:
    """The subfolders, unless most pictures lie outside them: then this is a heap with a stray subfolder."""
    listing = list_folder(folder)
    if not listing.images:
        return listing.folders
    inside = 0
    for name in listing.folders:
        inside += len(find_images(folder / name, Counter()))
        if inside > len(listing.images):
            return listing.folders
    return []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()
