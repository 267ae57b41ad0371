"""CSV and TSV, with whatever a spreadsheet or a person put around the table."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from vitlab.benchmarks.records import Record, check_row_count
from vitlab.errors import VitlabError
from vitlab.spaces.keys import folded, missing_genes, standard_name

MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t|"
_RULE = re.compile(r":?-{3,}:?")


def delimited_records(text: str) -> list[Record] | None:
    """The rows below the header, as `{column: text}`. None if no line is a header."""
    lines = text.split("\n")
    found = _find_header(lines)
    if found is None:
        return None
    start, delimiter = found
    check_row_count(sum(1 for line in lines[start + 1 :] if line.strip(_DELIMITERS + " ")))
    rows = _rows(lines, start, delimiter)
    _, header = next(rows)
    names = [folded(name) for name in header]
    for index, name in enumerate(names):
        if name and name in names[:index]:
            raise VitlabError(f"line {start + 1}: the column {header[index]!r} appears twice")
    width = max(index for index, name in enumerate(names) if name) + 1

    records = []
    for line, cells in rows:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        is_header = [folded(cell) for cell in cells] == names  # again, where files were joined
        if is_comment or is_header or all(not cell or _RULE.fullmatch(cell) for cell in cells):
            continue
        # Even an empty cell too many means that the ones before it may have moved.
        if any(cells[width:]) or (len(cells) > len(header) and delimiter == "," and _splits_decimal(cells)):
            raise VitlabError(
                f"line {line}: has {len(cells)} cells but the header names {width}; "
                f"put quotes around cells that hold a {delimiter!r}"
            )
        if _is_header(cells):
            raise VitlabError(f"line {line}: starts a second table with other columns; keep one in a file")
        is_short = len(cells) < width
        cells += [""] * (width - len(cells))
        row = {name: cell for name, cell in zip(header, cells, strict=False) if folded(name)}
        records.append(Record(f"line {line}", row, is_short))
    return records


def header_line(text: str) -> tuple[list[str], str] | None:
    """The header's cells and its delimiter."""
    lines = text.split("\n")
    found = _find_header(lines)
    return (next(_rows(lines, *found))[1], found[1]) if found else None


def missing_header(text: str) -> str:
    """Say why no line of `text` is a header."""
    for index, _, cells in _candidates(text.split("\n")):
        missing = missing_genes(map(standard_name, cells))
        if len(cells) > 1 and len(missing) < 3:
            return f"line {index + 1}: the header has no {' or '.join(missing)} (it has {', '.join(cells)})"
    return "has no header with the column arch, or with embed_dim (PiT: base_dim), num_heads and mlp_ratio"


def _candidates(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    filled = ((index, line) for index, line in enumerate(lines) if line.strip(_DELIMITERS + " "))
    for index, line in islice(filled, MAX_TITLE_LINES + 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            yield index, delimiter, [cell.strip(' "') for cell in line.split(delimiter)]


def _is_header(cells: list[str]) -> bool:
    names = [standard_name(cell) for cell in cells if not cell.endswith((":", "{", "["))]  # not YAML or JSON
    return "arch" in names or "net_setting" in names or not missing_genes(names)


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The header's index and delimiter. A title that reads "Architecture" gives way to a fuller line."""
    headers = [
        (sum(map(bool, cells)) == 1, index, delimiter)
        for index, delimiter, cells in _candidates(lines)
        if _is_header(cells)
    ]
    return min(headers, key=lambda header: header[:2])[1:] if headers else None


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line number and its cells."""
    # Spaces after a closing quote are harmless, but strict mode is needed to notice an unclosed one.
    body = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', "\n".join(lines[start:]), flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if cells:
                yield line, [_unwrapped(cell) for cell in _rejoined(cells, delimiter)]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise VitlabError(f"line {line}: a quote is unclosed or misplaced ({error})") from error


def _rejoined(cells: list[str], delimiter: str) -> list[str]:
    """Put together the lists that were written without quotes, such as `[3` and `4]`."""
    joined: list[str] = []
    index = 0
    while index < len(cells):
        end = index
        if re.fullmatch(r"[\[(]\s*[\d.,]+\s*", cells[index]):
            closing = (at for at in range(index, len(cells)) if cells[at].rstrip().endswith(("]", ")")))
            end = next(closing, index)
        joined.append(f"{delimiter} ".join(cells[index : end + 1]))
        index = end + 1
    return joined


def _unwrapped(cell: str) -> str:
    """`cell` without the `="…"` or the apostrophe that keeps a spreadsheet from making a date of 3-4."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.strip("'")


def _splits_decimal(cells: list[str]) -> bool:
    """Whether two neighbours could be the halves of one number, such as 75,3."""
    return any(cells[index - 1].isdigit() and cells[index].isdigit() for index in range(1, len(cells)))
