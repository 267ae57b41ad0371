"""Labels and splits from tables and lists beside the images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vitlab.data.layouts import columns
from vitlab.data.layouts.class_folders import FolderNames
from vitlab.data.layouts.image_index import ImageIndex
from vitlab.data.layouts.names import words
from vitlab.data.layouts.samples import Sample, Samples
from vitlab.data.layouts.table_choice import Table, read_table, table_paths, without_placeholders
from vitlab.data.layouts.tree import Folder
from vitlab.data.notes import counted, listed
from vitlab.data.source import LABEL_MODES, Source
from vitlab.errors import VitlabError
from vitlab.storage.places import located

_CHOOSE = "choose the tables with dataset.labels=FILE or dataset.labels=[FILE,FILE]"
_SHARED_ROWS = 0.5  # a table with more of its images in another split is another fold


def read_label_tables(root: Path, tree: Folder, source: Source) -> Samples | None:
    """Return the samples with the tables' labels and splits, or None if the user rules tables out.

    Folder names supply what the tables lack.
    """
    if source.labels == "folders":
        return None
    by_path = FolderNames(root, tree, source)
    if source.labels in LABEL_MODES:  # it says which folders are the classes, and names no table
        source = replace(source, labels=None)
    if not (paths := table_paths(root, tree, by_path.class_folders, source)):
        return by_path.found()
    index = ImageIndex(by_path.samples)
    read = {path: read_table(path, root, index, source) for path in paths}
    tables = without_placeholders([table for table in read.values() if table])
    if source.labels and (empty := [path for path, table in read.items() if table is None]):
        raise VitlabError(f"dataset.labels: no column of {empty[0]} names the images in {root}")
    if source.label_column and not any(table.labels for table in tables):
        found = listed([name for table in tables for name in table.others], 20) or "none"
        raise VitlabError(
            f"dataset.label_column: no table has {source.label_column!r}; valid choices: {found}"
        )

    merger = _Merger(by_path.samples, tables, source)
    for table in tables:
        with located(root / table.name):
            merger.add(table)
    notes = merger.notes + [
        f"Warning: {path.name} names no images, so its splits are not used."
        for path, table in read.items()
        if table is None and "split" in words(path.stem)
    ]
    if not merger.changes_anything():
        return by_path.found(notes)
    if by_path.doubt and not any(merger.used.values()):
        raise VitlabError(by_path.doubt)
    samples = merger.samples()
    origin = " and ".join(
        f"{name} (labels: {column})" if column else name for name, column in merger.used.items()
    )
    return Samples(root, samples, origin, _stated_order(tables, samples), notes=notes)


class _Merger:
    """Combines the tables' rows with the labels and splits from the images' paths. The rows win."""

    def __init__(self, by_path: Sequence[Sample], tables: list[Table], source: Source) -> None:
        self.by_path, self.tables, self.source = by_path, tables, source
        self.rows: dict[int, Sample] = {}  # by the image's position
        self.used: dict[str, str | None] = {}  # by table, the column that its labels came from
        self.notes: list[str] = []
        self._has_training_folder = any(sample.split == "train" and sample.label for sample in by_path)
        # One table may give as numbers the classes that folders or another table name.
        self._names = {
            str(int(name)): name for name in {s.label for s in by_path} if name and name.isdecimal()
        }

    def add(self, table: Table) -> None:
        named = [self.by_path[found[0]] if found else None for found in table.found]
        splits = [own or (sample and sample.split) for own, sample in zip(table.splits, named, strict=True)]
        if self._has_training_folder and not any(splits):
            return  # it describes extras beside the splits
        labels = self._labels(table, named)
        if labels is None and not any(sample and sample.label for sample in named):
            return  # a list of unlabelled images
        if labels and set(splits) == {"test"} and not (table.is_named_as_labels or self.source.labels):
            raise VitlabError(f"labels only test images, so it may be a sample submission; {_CHOOSE}")
        self.used[table.name] = table.labels.column if labels and table.labels else None
        moved = 0
        for row, position in self._existing(table):
            sample = self.by_path[position]
            sample = Sample(sample.image, sample.label if labels is None else labels[row], splits[row])
            earlier = self.rows.setdefault(position, sample)
            if earlier is sample or sample.label is None:
                continue
            if earlier.label not in (None, sample.label):
                raise VitlabError(
                    f"line {table.lines[row]}: {sample.image} is labelled both {earlier.label} and "
                    f"{sample.label}, but an image has one class; if there are several, {_CHOOSE}"
                )
            moved += None not in (earlier.split, sample.split) and earlier.split != sample.split
            order = ("train", "val", "test", None)  # an image of two splits must not count as held out
            if earlier.label is None or order.index(sample.split) < order.index(earlier.split):
                self.rows[position] = sample
        if moved > _SHARED_ROWS * len(table.lines):
            raise VitlabError(
                f"other tables put {moved:,} of its images in another split, as folds do; {_CHOOSE}"
            )

    def changes_anything(self) -> bool:
        return any(sample != self.by_path[position] for position, sample in self.rows.items())

    def samples(self) -> list[Sample]:
        """Return all samples, with the tables' labels and splits.

        In a split that tables define or label, a picture without a row has no label.
        """
        covered = {
            sample.split or "train"
            for position, sample in self.rows.items()
            if sample.label and sample != self.by_path[position]
        }
        merged = []
        for position, by_path in enumerate(self.by_path):
            sample = self.rows.get(position)
            if sample is None:
                sample = by_path._replace(label=None) if (by_path.split or "train") in covered else by_path
            merged.append(
                sample._replace(label=self._names[sample.label]) if sample.label in self._names else sample
            )
        return merged

    def _existing(self, table: Table) -> Iterator[tuple[int, int]]:
        """Yield each row whose image exists, and that image's position."""
        if missing := [row for row, found in enumerate(table.found) if not found]:
            places = listed(f"line {table.lines[row]} ({table.cells[row] or 'blank'})" for row in missing)
            if not self.source.skip_unreadable or len(missing) == len(table.found):
                raise VitlabError(
                    f"names {counted(len(missing), 'image')} that cannot be found: {places}; add them, "
                    "remove the rows, or skip them with dataset.skip_unreadable=true"
                )
            self.notes.append(
                f"Warning: skipped {counted(len(missing), 'missing image')} of {table.name}: {places}."
            )
        for row, found in enumerate(table.found):
            if len(found) > 1:
                choices = listed(self.by_path[position].image for position in found)
                raise VitlabError(
                    f"line {table.lines[row]}: {table.cells[row]} could be {choices}; add its folder"
                )
            if found:
                yield row, found[0]

    def _labels(self, table: Table, named: list[Sample | None]) -> list[str | None] | None:
        """Return the table's labels, or None if it has none or they only repeat the class folders' names."""
        labels, is_chosen = table.labels, bool(self.source.label_column or self.source.labels)
        rows = [row for row, sample in enumerate(named) if sample]
        folders = [sample.label for sample in named if sample]
        has_folders = None not in folders and len({sample.label for sample in self.by_path} - {None}) > 1
        if has_folders and not (labels and self.source.label_column):
            for cells in ([labels.values] if labels else []) + list(table.others.values()):
                if columns.same_partition(folders, values := [cells[row] for row in rows]):
                    self._names |= {
                        str(v): str(f) for v, f in zip(values, folders, strict=True) if str(v).isdecimal()
                    }
                    return None
            doubtful = [name for name, cells in table.others.items() if columns.could_be_labels(name, cells)]
            if not doubtful and not (labels and labels.is_certain):
                return None
            if not (labels and is_chosen):
                raise VitlabError(
                    f"it is unclear whether the class folders or a column ({listed(table.others, 20)}) "
                    "holds the labels; choose with dataset.labels=folders or dataset.label_column=NAME"
                )
        if not (labels and labels.is_certain):
            # A competition's test.csv lacks the label column of its train.csv.
            training = [
                t.labels for t in self.tables if "train" in t.splits and t.labels and not t.labels.classes
            ]
            if (
                not table.others
                or self.source.label_column
                or any(t.column not in table.others for t in training)
            ):
                return None
        if labels is None:
            raise VitlabError(
                f"it is unclear which column holds the labels ({listed(table.others, 20)}); "
                "choose with dataset.label_column=NAME"
            )
        columns.check_classes(labels, table.lines)
        self._names |= columns.number_names(labels, table.others)
        return labels.values


def _stated_order(tables: list[Table], samples: list[Sample]) -> list[str] | None:
    """Return the classes in the order of a table's one-hot columns, or in numeric order, or else None."""
    labels = {sample.label for sample in samples if sample.label}
    for table in tables:
        if table.labels and table.labels.classes and labels <= set(table.labels.classes):
            return table.labels.classes
    return sorted(labels, key=int) if all(label.removeprefix("-").isdecimal() for label in labels) else None
