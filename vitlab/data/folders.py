"""A user's own image folder, in any layout: its splits, classes and labelled images."""

from collections import defaultdict
from pathlib import Path
from posixpath import commonpath

from vitlab.data.decoding import SUFFIXES
from vitlab.data.imageset import FileSet, ImageSet
from vitlab.data.layouts.class_folders import FolderNames
from vitlab.data.layouts.label_tables import read_label_tables
from vitlab.data.layouts.names import composed, folded, spelling
from vitlab.data.layouts.parquet import read_parquet
from vitlab.data.layouts.samples import Sample, Samples
from vitlab.data.layouts.tree import Folder, scan_tree
from vitlab.data.notes import counted, listed
from vitlab.data.roots import given_root
from vitlab.data.scanning import ignored_notes
from vitlab.data.source import SPLITS, Source, Split
from vitlab.data.store import Store
from vitlab.errors import VitlabError


def read_class_folders(root: Path, tree: Folder, source: Source) -> Samples:
    return FolderNames(root, tree, source).found()


# The first that recognises the folder reads it.
LAYOUTS = (read_parquet, read_label_tables, read_class_folders)


class ImageFolder(Store):
    def __init__(self, source: Source) -> None:
        if source.root is None:
            raise VitlabError("dataset.root: dataset=folder needs a folder or an archive of images")
        self.source, self.root = source, given_root(source.root)
        tree = scan_tree(self.root)
        self.found = next(found for read in LAYOUTS if (found := read(self.root, tree, source)))
        self.labelled: dict[Split, list[Sample]] = defaultdict(list)
        self.loose: dict[Split | None, list[Sample]] = defaultdict(list)
        # A folder from macOS and a table may encode one name's accents in two ways.
        names = sorted({sample.label for sample in self.found.samples if sample.label})
        chosen = {composed(name): name for name in names}
        twins = {name: chosen[composed(name)] for name in names if chosen[composed(name)] != name}
        for sample in self.found.samples:
            if sample.label is None:
                self.loose[sample.split].append(sample)
            else:
                named = sample._replace(label=twins[sample.label]) if sample.label in twins else sample
                self.labelled[sample.split or "train"].append(named)
        self.splits = tuple(split for split in SPLITS if split in self.labelled)

        self.notes = [*self.found.notes, *ignored_notes(self.root, tree.ignored)]
        if not self.found.samples:
            origin = f"no images with the suffixes {' '.join(sorted(SUFFIXES))}"
        elif not self.splits:
            origin = (
                "no images sorted into class folders (<class>/<image> or train/<class>/<image>), and no CSV, "
                "TSV or JSON Lines table that labels them; dataset.labels=FILE names one, and "
                "dataset.classes=[NAME,NAME] says which folders are classes"
            )
        else:
            origin = self.found.origin
        self.description = f"{self.root} has {origin}"

    def read(self, split: Split) -> ImageSet:
        classes = self._classes()
        index = {name: position for position, name in enumerate(classes)}
        samples = sorted(self.labelled[split], key=lambda sample: index[str(sample.label)])
        labels = tuple(index[str(sample.label)] for sample in samples)
        notes = [f"{self.description}.", *self.notes]
        if loose := [sample.image for samples in self.loose.values() for sample in samples]:
            notes.append(f"Left out {counted(len(loose), 'image')} without a label: {listed(loose, 3)}.")
        if missing := sorted(set(classes) - {sample.label for sample in samples}, key=classes.index):
            notes.append(
                f"Warning: the {split} split has no images of {counted(len(missing), 'class')} "
                f"({listed(missing)}); the other classes keep their indices."
            )
        return self._files(samples, labels, classes).noting(*notes)

    def unlabelled(self) -> ImageSet | None:
        if not self.found.samples:
            raise VitlabError(self.description)
        for split in SPLITS:
            if split in self.splits:
                return None
            unsplit = self.loose[None] if split == "train" and not self.splits else []
            if samples := self.loose[split] or unsplit:
                images = self._files(samples, (0,) * len(samples), ["unlabelled"])
                found = f"Found {counted(len(samples), 'unlabelled image')} in {images.root}."
                return images.noting(found, *self.notes).as_training_images(split)
        return None

    def _files(self, samples: list[Sample], labels: tuple[int, ...], classes: list[str]) -> FileSet:
        """Return the samples as a `FileSet`.

        Keys start below the folders that all the images share, so that moving a split changes none.
        """
        paths = [sample.image for sample in samples]
        shared = [*filter(None, commonpath({path.rpartition("/")[0] for path in paths}).split("/"))]
        if samples[0].label in shared and len(set(labels)) == 1:
            shared = shared[: len(shared) - 1 - shared[::-1].index(str(samples[0].label))]
        start = sum(len(part) + 1 for part in shared)
        keys = tuple(path[start:] for path in paths)
        return FileSet(
            root=self.found.root.joinpath(*shared), keys=keys, labels=labels, classes=tuple(classes)
        )

    def _classes(self) -> list[str]:
        """Return the class names.

        All splits share one list, so that a class missing from one of them shifts no index.
        """
        train, val, test = (
            {str(sample.label) for sample in self.labelled.get(split, ())} for split in SPLITS
        )
        empty = self.found.empty_classes
        known = train | val | {name for split in (None, "train", "val") for name in empty.get(split, ())}
        if not train | val:
            known = test | empty.get("test", set())
        if strays := sorted(test - known):
            raise VitlabError(
                f"{self.root}: has {counted(len(strays), 'class')} found only in the test split "
                f"({listed(strays)}); rename or remove them. The other splits have: {listed(sorted(known))}"
            )
        if train and val and train.isdisjoint(val) and not {*map(folded, train)} & {*map(folded, val)}:
            raise VitlabError(
                f"{self.root}: none of the validation split's classes ({listed(sorted(val))}) is one of the "
                f"training split's ({listed(sorted(train))}); sort its images into those, or move it away"
            )
        self._check_spellings(train, val)
        return list(self.found.classes or sorted(known))

    def _check_spellings(self, train: set[str], val: set[str]) -> None:
        """Refuse a class that is spelt in two ways.

        Single letters may differ by their case alone, and so may the classes that the user lists.
        """
        spellings: dict[str, str] = {}
        for name in [*sorted(train), *sorted(val - train)]:
            twin = spellings.setdefault(spelling(name), name)
            if twin != name and (len(name) > 1 or name not in train) and self.source.classes is None:
                raise VitlabError(
                    f"{self.root}: one class is spelt both {twin!a} and {name!a}; use one spelling, or list "
                    "both in dataset.classes"
                )
