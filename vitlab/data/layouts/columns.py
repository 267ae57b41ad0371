"""Which columns of a table of images hold the labels and the splits."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from vitlab.data.layouts.names import composed, folded, spelling, split_in, words
from vitlab.data.layouts.table_files import ImageTable, column_named
from vitlab.data.notes import listed
from vitlab.data.source import Split
from vitlab.errors import VitlabError

_LABEL_WORDS = frozenset({"label", "labels", "class", "classes", "category", "target", "classname"})
_LABEL_QUALIFIERS = frozenset({"id", "name", "index", "idx", "image"})
_DESCRIBING_WORDS = frozenset(
    {
        "fold",
        "kfold",
        "width",
        "height",
        "size",
        "date",
        "text",
        "caption",
        "url",
        "source",
        "license",
        "author",
    }
    | {"photographer"}
)
_SPLIT_NAMES = (["split"], ["set"], ["subset"], ["partition"], ["data", "set"])
_BLANK = frozenset({"", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL"})
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "": 0.0}
_RARE_SPELLING = 4  # DAISY is a slip where daisy is this many times as common
_DECIMAL = re.compile(r"-?\d+[.,]\d+")


class Labels(NamedTuple):
    values: list[str | None]  # one a row
    column: str
    is_certain: bool  # the column's name or the user says that these are labels
    classes: list[str] | None = None


def is_label_name(name: str) -> bool:
    """Return whether a column is called label, class_id, target or the like."""
    found = set(words(name))
    return bool(found & _LABEL_WORDS) and found <= _LABEL_WORDS | _LABEL_QUALIFIERS


def same_partition(first: Sequence[object], second: Sequence[object]) -> bool:
    """Return whether two columns group their rows alike, as class names and class numbers do."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def row_splits(table: ImageTable) -> tuple[str | None, list[Split | None]]:
    """Return the column of splits, if there is one, and each row's split."""
    for name, cells in table.columns.items():
        if name == table.image_column or is_label_name(name):
            continue
        if words(name)[:1] == ["is"] and (flagged := split_in(name)):  # such as is_valid
            other: Split = "test" if flagged == "train" else "train"
            return name, [flagged if _number(cell) == 1 else other for cell in cells]
        is_named = words(name) in _SPLIT_NAMES
        if not is_named and not all(map(split_in, set(cells[:50]))):
            continue
        splits = {cell: split_in(cell) for cell in set(cells)}
        if all(splits.values()):
            return name, [splits[cell] for cell in cells]
        if is_named:
            line, cell = next(row for row in zip(table.lines, cells, strict=True) if not splits[row[1]])
            raise VitlabError(
                f"line {line}: its {name} is {cell!r}; write train, val or test, or rename the column"
            )
    return None, [None] * len(table.lines)


def other_columns(table: ImageTable, split_column: str | None) -> dict[str, list[str]]:
    """Return the columns that could hold labels: not the images, the splits, row numbers or empty ones."""
    return {
        name: cells
        for name, cells in table.columns.items()
        if name not in (table.image_column, split_column) and any(cells) and not _is_row_number(name, cells)
    }


def could_be_labels(name: str, cells: list[str]) -> bool:
    """Return False for a column that only describes images, such as their captions, sizes or authors."""
    return _DESCRIBING_WORDS.isdisjoint(words(name)) and len(set(cells)) < len(cells)


def number_names(labels: Labels, others: dict[str, list[str]]) -> dict[str, str]:
    """Return the name of each class number, where a table has a column of each."""
    for name, cells in others.items():
        is_numbers = name != labels.column and is_label_name(name) and all(map(str.isdecimal, cells))
        if is_numbers and same_partition(cells, labels.values):
            return {str(int(cell)): value for cell, value in zip(cells, labels.values, strict=True) if value}
    return {}


def row_labels(table: ImageTable, others: dict[str, list[str]], wanted: str | None) -> Labels | None:
    """Return the rows' labels, or None if no column among `others` is clearly the label column."""
    if wanted:
        name = column_named(table.columns, wanted)
        return None if name is None else _labels(table, name, True)
    if named := [name for name in others if is_label_name(name)]:
        if not all(same_partition(others[named[0]], others[name]) for name in named):
            return None
        return _labels(table, min(named, key=lambda name: _is_number(others[name][0])), True)
    flags = [name for name, cells in others.items() if _mostly(cells, lambda cell: _number(cell) in (0, 1))]
    marked = [any(_number(others[name][row]) for name in flags) for row in range(len(table.lines))[:200]]
    if (
        table.has_header
        and len(flags) > 1
        and (len(flags) == len(others) or (len(flags) > 2 and all(marked)))
    ):
        return _one_hot(table, flags)
    numbers = [_mostly(cells, _is_number) for cells in others.values()]
    is_followed_by_boxes = not table.has_header and numbers[:1] == [False] and all(numbers[1:])
    return _labels(table, next(iter(others)), False) if len(others) == 1 or is_followed_by_boxes else None


@lru_cache(1024)
def _number(cell: str) -> float | None:
    """Return the value of a number or a truth value; a blank is 0."""
    with suppress(ValueError):
        return _TRUTH[folded(cell)] if folded(cell) in _TRUTH else float(cell.replace(",", "."))
    return None


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _mostly(cells: list[str], fits: Callable[[str], bool]) -> bool:
    """Return whether at least 80% of the first 200 cells fit.

    A few bad cells must not change what a column is taken for.
    """
    return sum(map(fits, cells[:200])) >= 0.8 * len(cells[:200])


def _is_row_number(name: str, cells: list[str]) -> bool:
    is_index = words(name) in (["unnamed"], ["index"], ["id"], ["row"], ["no"], [])
    return is_index and cells[0].isdecimal() and len(cells) > 2 and len(set(cells)) == len(cells)


def _labels(table: ImageTable, name: str, is_certain: bool) -> Labels:
    cells = table.columns[name]
    counts = Counter(cells)
    usual: dict[str, str] = {}
    plain: dict[str, str | None] = {}
    for cell, count in counts.most_common():
        # A column of whole numbers with a gap in it is saved as 1.0, 2.0 and so on.
        text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", composed(cell))
        twin = usual.setdefault(spelling(text), text)
        is_slip = len(twin) > 1 and count * _RARE_SPELLING <= counts[twin]
        plain[cell] = None if cell in _BLANK else twin if is_slip else text
    return Labels([plain[cell] for cell in cells], name, is_certain)


def _one_hot(table: ImageTable, names: list[str]) -> Labels:
    values: list[str | None] = [None] * len(table.lines)
    for name in names:
        for row, cell in enumerate(table.columns[name]):
            if (flag := _number(cell)) not in (0, 1):
                raise VitlabError(f"line {table.lines[row]}: its {name} is {cell!r}; valid choices: 0, 1")
            if not flag:
                continue
            if values[row] is not None:
                raise VitlabError(
                    f"line {table.lines[row]}: marks both {values[row]} and {name}, but an image has one "
                    "class; choose one column with dataset.label_column=NAME"
                )
            values[row] = name
    return Labels(values, listed(names), True, names)


def check_classes(labels: Labels, lines: list[int]) -> None:
    """Refuse a column of measurements or captions."""
    distinct = {value for value in labels.values if value}
    if not labels.is_certain and len(distinct) == len(lines) > 20:
        cause = "has another value in every row"
    elif sum(bool(_DECIMAL.fullmatch(value)) for value in distinct) > 20:
        cause = "holds measurements"
    else:
        return
    raise VitlabError(
        f"the column {labels.column} {cause}, not classes; choose with dataset.label_column=NAME"
    )
