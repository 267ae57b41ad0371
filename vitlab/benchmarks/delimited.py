"""Tables of architectures in CSV and TSV, with whatever a spreadsheet or a person put around them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from vitlab.benchmarks.records import Record, check_row_count
from vitlab.data.notes import listed
from vitlab.errors import VitlabError
from vitlab.spaces.keys import NEEDED_COLUMNS, folded, missing_genes, standard_name
from vitlab.spaces.lines import is_canonical
from vitlab.spaces.numerals import is_single
from vitlab.storage.delimited import DELIMITERS, rows

MAX_TITLE_LINES = 50

_MARKDOWN_RULE = re.compile(r"(:?-{3,}:?)?")
# A spreadsheet makes a date of 3-4, so people and programs write ="3-4" or '3-4.
_TEXT_GUARD = re.compile(r"^=\"|^'|[\"']$")


class Line(NamedTuple):
    """One of a table's first lines, split at one possible delimiter."""

    number: int
    delimiter: str
    cells: list[str]


def find_header(text: str) -> Line | None:
    """Return the header. A title that reads "Architecture" gives way to a line with more cells."""
    headers = [line for line in _first_lines(text) if _is_header(line.cells)]
    return min(headers, key=lambda line: sum(map(bool, line.cells)) == 1, default=None)


def missing_header(text: str) -> str:
    """Say why no line of `text` is a header."""
    for number, _, cells in _first_lines(text):
        missing = missing_genes(map(standard_name, cells))
        if len(cells) > 1 and len(missing) < len(missing_genes([])):
            return f"line {number}: the header has no {' or '.join(missing)} (it has {', '.join(cells)})"
    return f"has no header with {NEEDED_COLUMNS}"


def table_rows(text: str, header: Line) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of the header, and then of each row below it."""
    body = text.split("\n", header.number - 1)[-1]
    for number, cells in rows(body, header.delimiter, header.number):
        yield number, [_TEXT_GUARD.sub("", cell) for cell in _rejoined(cells, header.delimiter)]


def delimited_records(text: str) -> list[Record] | None:
    """Return the rows below the header as `{column: text}`, or None if no line is a header."""
    if (header := find_header(text)) is None:
        return None
    check_row_count(sum(1 for line in text.split("\n")[header.number :] if line.strip(DELIMITERS + " ")))
    _refuse_rows_above(text, header)
    below = table_rows(text, header)
    _, columns = next(below)
    names = [folded(column) for column in columns]
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise VitlabError(
            f"line {header.number}: the column {columns[names.index(twice[0])]!r} appears twice"
        )
    width = max(index for index, name in enumerate(names) if name) + 1

    records, short = [], []
    for number, cells in below:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        is_header_again = [folded(cell) for cell in cells] == names  # where files were joined
        if is_comment or is_header_again or all(map(_MARKDOWN_RULE.fullmatch, cells)):
            continue
        if _is_header(cells):
            raise VitlabError(f"line {number}: starts a second table with other columns; keep one in a file")
        # Even an empty cell too many may come from a decimal comma, as in 75,3.
        may_be_split = header.delimiter == "," and any(
            a.isdigit() and b.isdigit() for a, b in pairwise(cells)
        )
        if any(cells[width:]) or (len(cells) > len(columns) and may_be_split):
            raise VitlabError(
                f"line {number}: has {len(cells)} cells but the header names {width}; "
                f"put quotes around cells that hold a {header.delimiter!r}"
            )
        # Where every line ends in a delimiter, a short row still reaches the last named column.
        if len(cells) < width or (len(cells) < len(columns) and not cells[width - 1]):
            short.append(f"line {number}")
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if folded(column)}
        records.append(Record(f"line {number}", row))
    if short:
        raise VitlabError(
            f"{listed(short, 10)}: fewer cells than the header, so a value may stand in the wrong column; "
            f"keep the {header.delimiter!r} of a blank cell, and start a remark with #"
        )
    return records


def _first_lines(text: str) -> Iterator[Line]:
    numbered = enumerate(text.split("\n"), 1)
    filled = ((number, line) for number, line in numbered if line.strip(DELIMITERS + " "))
    for number, line in islice(filled, MAX_TITLE_LINES + 1):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            yield Line(number, delimiter, [cell.strip(' "') for cell in line.split(delimiter)])


def _is_header(cells: list[str]) -> bool:
    names = [standard_name(cell) for cell in cells if not cell.endswith((":", "{", "["))]  # not YAML or JSON
    return "arch" in names or "net_setting" in names or not missing_genes(names)


def _refuse_rows_above(text: str, header: Line) -> None:
    """Refuse rows above the header, which sorting a file leaves there and which would pass for a title."""
    for number, delimiter, cells in _first_lines(text):
        is_row = any(map(is_canonical, cells)) or sum(map(is_single, cells)) > 1
        has_shape = delimiter == header.delimiter and len(cells) >= len(header.cells)
        if number < header.number and has_shape and is_row and not cells[0].startswith("#"):
            raise VitlabError(
                f"line {number}: is a row above the header on line {header.number}; move it down"
            )


def _rejoined(cells: list[str], delimiter: str) -> list[str]:
    """Put together the lists that were written without quotes, such as `[3` and `4]`."""
    groups: list[list[str]] = []
    for cell in cells:
        if (
            groups
            and re.fullmatch(r"[\[(]\s*[\d.,]+", groups[-1][0])
            and groups[-1][-1][-1:] not in ("]", ")")
        ):
            groups[-1].append(cell)
        else:
            groups.append([cell])
    return [f"{delimiter} ".join(group) for group in groups]
