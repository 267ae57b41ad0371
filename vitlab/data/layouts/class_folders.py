"""Labels and splits from the names of folders. A folder that is a split or a container is never a class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vitlab.data.layouts import names
from vitlab.data.layouts.samples import Sample, Samples
from vitlab.data.layouts.tree import Folder
from vitlab.data.notes import counted, listed
from vitlab.data.source import SPLITS, Source, Split
from vitlab.errors import VitlabError

_ORDINARY_WORDS = ("train", "training", "valid", "dev", "evaluation")  # alone among classes, these are too


class FolderNames:
    """Gives each image of a tree a label and a split, from the folder names in its path."""

    def __init__(self, root: Path, tree: Folder, source: Source) -> None:
        self.root, self.source = root, source
        self.samples: list[Sample] = []
        self.class_folders: set[str] = set()  # as prefixes
        self.doubt: str | None = None  # why the labels cannot be trusted; a table may still settle them
        self._stated = set(source.classes) if isinstance(source.classes, tuple) else set()
        self._split_folders: list[str] = []
        self._empty: dict[Split | None, set[str]] = defaultdict(set)
        self._nested: list[str] = []
        self._visit(tree, None)

    def found(self, notes: Sequence[str] = ()) -> Samples:
        if self.doubt:
            raise VitlabError(self.doubt)
        origin = ", ".join(dict.fromkeys(self._split_folders)) or "class folders and no split folders"
        if self._nested:
            notes = [*notes, f"Subfolders of a class, such as {self._nested[0]}, belong to that class."]
        return Samples(self.root, self.samples, origin, empty_classes=self._empty, notes=notes)

    def _visit(self, folder: Folder, split: Split | None) -> None:
        """Assign labels and splits to the images below a folder that is not inside a class folder."""
        self._add(folder, None, split)
        splits = self._splits_in(folder, split)
        inner = {
            child for child in folder.filled if child not in splits and self._is_container(child, folder)
        }
        others = [child for child in folder.children if child not in splits and child not in inner]
        is_classes = self._are_classes(others, folder, splits, inner)
        if is_classes and self._holds_labels_further_down(others, folder):
            inner, is_classes = inner | set(others), False
        for child in folder.children:
            if child in splits:
                self._visit(child, splits[child])
            elif child in inner:
                self._visit(child, split)
            elif is_classes and not _is_extra(child, others):
                self._visit_class(child, split)
            else:
                for part in child.walk():
                    self._add(part, None, split)

    def _visit_class(self, folder: Folder, split: Split | None) -> None:
        self.class_folders.add(folder.prefix)
        if not folder.count and not folder.tables:
            self._empty[split].add(folder.name)
        self._add(folder, folder.name, split)
        splits = {} if split else self._splits_in(folder, None)  # as in cat/train/ and cat/test/
        containers = [child for child in folder.filled if self._is_container(child, folder)]
        for child in folder.filled:
            is_masks = containers and names.is_masks(child.name)
            if child not in splits and child not in containers and not is_masks:
                self._nested.append(child.prefix)
            for part in child.walk():
                self._add(part, None if is_masks else folder.name, splits.get(child, split))

    def _add(self, folder: Folder, label: str | None, split: Split | None) -> None:
        self.samples += [Sample(folder.prefix + name, label, split) for name in folder.images]

    def _splits_in(self, folder: Folder, outer: Split | None) -> dict[Folder, Split]:
        """Return the subfolders that are splits.

        A name such as `train` or `test tube` may be a class, so the folders beside it help to decide.
        """
        named = {
            child: split
            for child in folder.children
            if (split := names.split_in(child.name)) and child.name not in self._stated
        }
        found = {
            child: split
            for child, split in named.items()
            if (child.filled or not outer) and _is_split(child, named, folder.filled)
        }
        first: dict[Split, Folder] = {}
        for child, split in found.items():
            twin = first.setdefault(split, child) if child.filled else child
            if names.words(twin.name) != names.words(child.name):
                self.doubt = self.doubt or (
                    f"{self.root / folder.prefix}: both {twin.name}/ and {child.name}/ could be the {split} "
                    "split; keep one"
                )
        if not outer:
            self._split_folders += [
                f"{child.name}/" for split in SPLITS for child in found if found[child] == split
            ]
        return found

    def _is_container(self, child: Folder, parent: Folder) -> bool:
        if child.name in self._stated:
            return False
        siblings, plain = parent.filled, names.container_words(child.name)
        if len(siblings) == 1 and (child.name == parent.name or (child.filled and not parent.images)):
            return True
        is_one_of_parts = len(siblings) > 1 and any(plain) and "part" in names.words(child.name)
        is_plain = bool(plain) and all(plain) and not names.split_in(child.name)
        flat = [other for other in siblings if not other.filled and not names.is_masks(other.name)]
        is_among_classes = not child.filled and len(flat) > 2 and child.name.isalpha()  # image, table, chart
        return is_one_of_parts or (is_plain and (not is_among_classes or child.name.lower() == "images"))

    @staticmethod
    def _are_classes(
        others: list[Folder], folder: Folder, splits: dict[Folder, Split], inner: set[Folder]
    ) -> bool:
        """Return whether the folders `others` are classes.

        They are not if they only accompany a training split, a folder that contains the classes, or many
        loose pictures.
        """
        if "train" in splits.values() or sum(child.count for child in others) <= len(folder.images):
            return not folder.count
        if inner and others:
            return sum(child.count for child in inner) < sum(child.count for child in others) / len(others)
        return not inner and (not splits or sum(bool(child.images) for child in others) > 1)

    def _holds_labels_further_down(self, classes: list[Folder], folder: Folder) -> bool:
        """Return whether these folders only group the classes, as in day/cat/ and night/cat/."""
        filled = [child for child in classes if child.count]
        below = [
            part.name
            for child in filled
            for part in child.filled
            if not (self._is_container(part, child) or names.split_in(part.name) or names.is_masks(part.name))
        ]
        is_doubtful = (
            len(filled) > 1 and len(below) >= len(filled) and not any(child.images for child in filled)
        )
        if is_doubtful and self.source.labels not in ("outer", "inner"):
            self.doubt = self.doubt or (
                f"{self.root / folder.prefix}: the classes could be its {counted(len(filled), 'folder')} "
                f"({listed(child.name for child in filled)}) or the folders within them "
                f"({listed(dict.fromkeys(below))}); "
                "choose with dataset.labels=outer or dataset.labels=inner"
            )
        return self.source.labels == "inner" and any(
            not self._is_container(part, child) for child in filled for part in child.filled
        )


def _is_extra(child: Folder, siblings: list[Folder]) -> bool:
    """Return whether a folder among the classes holds unlabelled pictures, or those classes again."""
    repeated = {part.name for part in child.filled} & {other.name for other in siblings if other is not child}
    return len(repeated) > 1 or child.name.lower() in ("unlabeled", "unlabelled")


def _is_split(child: Folder, named: dict[Folder, Split], siblings: list[Folder]) -> bool:
    decoration, plain = names.decoration(child.name), names.container_words(child.name)
    rest = [other for other in siblings if other not in named and not names.is_unlabelled(other.name)]
    has_counterpart = any(
        split != named[child]
        and (
            not rest
            or names.decoration(other.name) == decoration
            or {*names.decoration(other.name)} & {*decoration}
        )
        for other, split in named.items()
    )
    if has_counterpart or (decoration and all(plain)):
        return True
    if decoration:
        return bool(child.filled) and len(rest) <= len(named)
    is_ordinary_word = child.name.lower() in _ORDINARY_WORDS
    return bool(child.filled) or not rest or not is_ordinary_word
