"""Labels and splits from tables and lists beside the images."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vitlab.data.layouts import columns
from vitlab.data.layouts.class_folders import FolderNames
from vitlab.data.layouts.image_index import ImageIndex
from vitlab.data.layouts.names import split_in, words
from vitlab.data.layouts.samples import Sample, Samples
from vitlab.data.layouts.table_files import read_image_table
from vitlab.data.layouts.tree import Folder
from vitlab.data.notes import counted, listed
from vitlab.data.source import LABEL_MODES, Source, Split
from vitlab.errors import VitlabError
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

_NO_LABELS = frozenset({"submission", "predictions", "license", "licence", "readme"})
_CLASS_LISTS = (["classes"], ["class", "names"], ["class", "dict"], ["categories"], ["label", "map"])
_LIST_WORDS = frozenset({"label", "labels", "annotation", "annotations", "list", "gt", "truth"})
_MOST_TABLES = 50  # a folder with more has one for each image, such as its boxes


@dataclass(frozen=True)
class _Table:
    """One entry a row."""

    name: str
    lines: list[int]
    cells: list[str]  # that name the images
    found: list[list[int]]  # the positions of the images that each could mean
    splits: list[Split | None]
    labels: columns.Labels | None
    others: dict[str, list[str]]


def read_label_tables(root: Path, tree: Folder, source: Source) -> Samples | None:
    """Return None where no table says more than the folders' names do."""
    if source.labels in LABEL_MODES:
        return None
    by_path = FolderNames(root, tree, source)
    paths = [_named_table(root, source.labels)] if source.labels else list(_candidates(root, tree, by_path))
    index = ImageIndex(by_path.samples if paths else ())
    tables = _without_placeholders([table for path in paths if (table := _read(path, root, index, source))])
    if source.labels and not tables:
        raise VitlabError(f"dataset.labels: no column of {paths[0]} names the images in {root}")
    if source.label_column and not any(table.labels for table in tables):
        found = listed([name for table in tables for name in table.others], 20) or "none"
        raise VitlabError(
            f"dataset.label_column: no table has {source.label_column!r}; valid choices: {found}"
        )

    samples: dict[int, Sample] = {}
    used = []
    notes: list[str] = []
    for table in tables:
        with located(root / table.name):
            rows = list(_samples(table, tables, index, source, notes))
            if any(sample != index.samples[position] for _, position, sample in rows):
                _merge(samples, rows)
                used.append(table)
    if not used:
        return None
    # In a split that a table describes, a picture without a row has no label.
    covered = {sample.split or "train" for sample in samples.values() if sample.label}
    merged = [
        samples.get(position)
        or (sample._replace(label=None) if (sample.split or "train") in covered else sample)
        for position, sample in enumerate(index.samples)
    ]
    origin = " and ".join(
        f"{table.name} (labels: {table.labels.column})" if table.labels else table.name for table in used
    )
    return Samples(root, merged, origin, _stated_order(used, merged), notes=notes)


def _named_table(root: Path, name: str) -> Path:
    return root / name if (root / name).is_file() else user_path(name).absolute()


def _candidates(root: Path, tree: Folder, by_path: FolderNames) -> Iterator[Path]:
    """The files outside class folders whose names do not rule out labels."""
    for folder in tree.walk():
        is_in_class = folder.prefix in by_path.class_folders and folder.count
        if len(folder.tables) > _MOST_TABLES or (
            folder.prefix and (root / folder.prefix / "run.json").exists()
        ):
            continue
        stems = {name: name.rpartition(".")[0] for name in folder.tables}
        for name, stem in stems.items():
            found = words(stem)
            is_list = split_in(stem) or _LIST_WORDS & {*found}
            is_union = found == ["trainval"] and "train" in stems.values()
            if (
                _NO_LABELS & {*found}
                or found in _CLASS_LISTS
                or is_union
                or name.lower().endswith(".parquet")
            ):
                continue
            if (is_list or not name.lower().endswith(".txt")) and (not is_in_class or found == ["metadata"]):
                yield root / folder.prefix / name


def _read(path: Path, root: Path, index: ImageIndex, source: Source) -> _Table | None:
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
    near = name[: name.rfind("/") + 1]
    table = read_image_table(path, lambda cell: bool(index.find(cell, near)), source.image_column)
    if table is None:
        return None
    with located(path):
        split_column, splits = columns.row_splits(table)
        others = columns.other_columns(table, split_column)
        labels = columns.row_labels(table, others, source.label_column)
    whole = split_in(path.stem) or split_in(near.removesuffix("/").rpartition("/")[2])
    splits, cells = [split or whole for split in splits], table.columns[table.image_column]
    found = [index.find(cell, near, split) for cell, split in zip(cells, splits, strict=True)]
    return _Table(name, table.lines, cells, found, splits, labels, others)


def _without_placeholders(tables: list[_Table]) -> list[_Table]:
    """A sample submission, whatever its name, has the same answer in every row."""

    def varies(table: _Table) -> bool:
        return any(len(set(cells)) > 1 for cells in table.others.values())

    if not any(map(varies, tables)):
        return tables
    return [table for table in tables if varies(table) or not table.others or len(table.lines) == 1]


def _samples(
    table: _Table, tables: list[_Table], index: ImageIndex, source: Source, notes: list[str]
) -> Iterator[tuple[int, int, Sample]]:
    """Each row's line, the position of its image, and what it says about that image."""
    by_path = [index.samples[found[0]] if found else None for found in table.found]
    labels = _trusted_labels(table, tables, by_path, source)
    if labels is None and not any(sample and sample.label for sample in by_path):
        return  # a list of unlabelled images
    if missing := [row for row, found in enumerate(table.found) if not found]:
        places = listed(f"line {table.lines[row]} ({table.cells[row] or 'blank'})" for row in missing)
        if not source.skip_unreadable or len(missing) == len(by_path):
            raise VitlabError(
                f"names {counted(len(missing), 'image')} that cannot be found: {places}; add them, remove "
                "the rows, or skip them with dataset.skip_unreadable=true"
            )
        notes.append(f"Warning: skipped {counted(len(missing), 'missing image')} of {table.name}: {places}.")
    for row, (found, sample) in enumerate(zip(table.found, by_path, strict=True)):
        if len(found) > 1:
            choices = listed(index.samples[position].image for position in found)
            raise VitlabError(
                f"line {table.lines[row]}: {table.cells[row]} could be {choices}; add its folder"
            )
        if sample is not None:
            label = sample.label if labels is None else labels[row]
            yield table.lines[row], found[0], Sample(sample.image, label, table.splits[row] or sample.split)


def _trusted_labels(
    table: _Table, tables: list[_Table], by_path: list[Sample | None], source: Source
) -> list[str | None] | None:
    """The table's labels; None where it has none, or only repeats what the class folders say."""
    labels, rows = table.labels, [row for row, sample in enumerate(by_path) if sample]
    folders = [sample.label for sample in by_path if sample]
    has_folders = len(set(folders)) > 1 and None not in folders

    def repeats_folders(cells: list[str] | list[str | None]) -> bool:
        return has_folders and columns.same_partition(folders, [cells[row] for row in rows])

    if labels and labels.is_certain:
        is_repeated = repeats_folders(labels.values) and not source.label_column
        if is_repeated and all(str(value).isdecimal() for value in labels.values):
            return None  # the folders have the names for these numbers
    elif not table.others or source.label_column or any(map(repeats_folders, table.others.values())):
        return None
    elif any(other.labels and other.labels.column not in table.others for other in _training(tables)):
        return None  # it lacks the training table's label column, as a competition's test.csv does
    elif labels is None or (has_folders and not source.labels):
        remedy = ", or keep to the class folders with dataset.labels=folders" if has_folders else ""
        raise VitlabError(
            f"it is unclear which column holds the labels ({listed(table.others, 20)}); "
            f"choose with dataset.label_column=NAME{remedy}"
        )
    columns.check_classes(labels, table.lines)
    return labels.values


def _training(tables: list[_Table]) -> list[_Table]:
    return [
        table for table in tables if "train" in table.splits and not (table.labels and table.labels.classes)
    ]


def _merge(samples: dict[int, Sample], rows: list[tuple[int, int, Sample]]) -> None:
    """An image that two splits list stays in the one that a model learns more from."""
    order = ("train", "val", "test", None)
    for line, position, sample in rows:
        earlier = samples.setdefault(position, sample)
        if earlier is sample or sample.label is None:
            continue
        if earlier.label not in (None, sample.label):
            raise VitlabError(
                f"line {line}: {sample.image} is labelled both {earlier.label} and {sample.label}; an "
                "image has one class. Where there are several tables, dataset.labels=FILE chooses one"
            )
        if earlier.label is None or order.index(sample.split) < order.index(earlier.split):
            samples[position] = sample


def _stated_order(tables: list[_Table], samples: list[Sample]) -> list[str] | None:
    """One-hot columns have an order, and numbers have theirs."""
    labels = {sample.label for sample in samples if sample.label}
    for table in tables:
        if table.labels and table.labels.classes and labels <= set(table.labels.classes):
            return table.labels.classes
    return sorted(labels, key=int) if all(label.removeprefix("-").isdecimal() for label in labels) else None
