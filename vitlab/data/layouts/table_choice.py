"""Which files of a folder are tables of its images, and what each one's rows say."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vitlab.data.layouts import columns
from vitlab.data.layouts.image_index import ImageIndex, has_image_suffix
from vitlab.data.layouts.names import split_in, words
from vitlab.data.layouts.table_files import read_image_table
from vitlab.data.layouts.tree import Folder
from vitlab.data.source import Source, Split
from vitlab.storage.locations import user_path
from vitlab.storage.places import located

_NO_LABELS = frozenset({"submission", "submit", "sub", "predictions", "license", "licence", "readme"})
_CLASS_LISTS = (["classes"], ["class", "names"], ["class", "dict"], ["categories"], ["label", "map"])
_LABEL_WORDS = frozenset({"label", "labels", "annotation", "annotations", "list", "gt", "truth", "solution"})
_MOST_TABLES = 50  # a folder with more has one for each image, such as its boxes


@dataclass(frozen=True)
class Table:
    """A file that names images, with their labels and splits. Each list has one entry for each row."""

    name: str
    lines: list[int]
    cells: list[str]  # that name the images
    found: list[list[int]]  # the positions of the images that each could mean
    splits: list[Split | None]
    labels: columns.Labels | None
    others: dict[str, list[str]]

    @property
    def is_named_as_labels(self) -> bool:
        """Return whether the table's path mentions a split, labels or metadata."""
        return bool(split_in(self.name) or {*_LABEL_WORDS, "metadata"} & {*words(self.name)})


def table_paths(root: Path, tree: Folder, class_folders: set[str], source: Source) -> list[Path]:
    """Return the files that `dataset.labels` names, or else all that could hold labels or splits."""
    if source.labels is None:
        return list(_candidates(root, tree, class_folders))
    names = [source.labels] if isinstance(source.labels, str) else source.labels
    return [root / name if (root / name).is_file() else user_path(name).absolute() for name in names]


def _candidates(root: Path, tree: Folder, class_folders: set[str]) -> Iterator[Path]:
    for folder in tree.walk():
        is_in_class = folder.prefix in class_folders and folder.count
        is_a_run = folder.prefix and folder.tables and (root / folder.prefix / "run.json").exists()
        if len(folder.tables) > _MOST_TABLES or is_a_run:
            continue
        stems = {name: name.rpartition(".")[0] for name in folder.tables}
        for name, stem in stems.items():
            found = words(stem)
            is_list = split_in(stem) or _LABEL_WORDS & {*found} or "split" in found
            is_union = "trainval" in found and stem.replace("trainval", "train") in stems.values()
            if _NO_LABELS & {*found} or is_union or name.lower().endswith(".parquet"):
                continue
            if (is_list or not name.lower().endswith(".txt")) and (not is_in_class or found == ["metadata"]):
                yield root / folder.prefix / name


def read_table(path: Path, root: Path, index: ImageIndex, source: Source) -> Table | None:
    """Return the table in a file, or None if the file names no images."""
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
    near = name[: name.rfind("/") + 1]
    table = read_image_table(path, lambda cell: bool(index.find(cell, near)), source.image_column)
    if table is None:
        return None
    cells = table.columns[table.image_column]
    if words(path.stem) in _CLASS_LISTS and not has_image_suffix(cells[0]):
        return None  # its class numbers only happen to be the names of files
    with located(path):
        split_column, splits = columns.row_splits(table)
        others = columns.other_columns(table, split_column)
        labels = columns.row_labels(table, others, source.label_column)
    whole = split_in(path.stem) or split_in(near.removesuffix("/").rpartition("/")[2])
    splits = [split or whole for split in splits]
    found = [index.find(cell, near, split) for cell, split in zip(cells, splits, strict=True)]
    return Table(name, table.lines, cells, found, splits, labels, others)


def without_placeholders(tables: list[Table]) -> list[Table]:
    """Return the tables without any sample submission.

    Whatever its name, such a table has the same answer in every row.
    """

    def varies(table: Table) -> bool:
        answers = [table.labels.values] if table.labels else table.others.values()
        return any(len(set(cells)) > 1 for cells in answers)

    def could_be_one(table: Table) -> bool:
        return bool(table.others) and len(table.lines) > 1 and {"train", "val"}.isdisjoint(table.splits)

    if not any(map(varies, tables)):
        return tables
    return [table for table in tables if varies(table) or not could_be_one(table)]
