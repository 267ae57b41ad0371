"""A table that a person fills in over days. vitlab only ever adds lines to its end."""

import codecs
import csv
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from vitlab.benchmarks.delimited import delimited_records, find_header, table_rows
from vitlab.benchmarks.reading import read_table
from vitlab.benchmarks.table import AccuracyTable
from vitlab.benchmarks.targets import choose_target, measurements
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.keys import standard_name
from vitlab.storage.atomic import write_text
from vitlab.storage.places import located
from vitlab.storage.text import decode, read_bytes, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".md", "")


def read_sheet(path: Path, target: str | None = None) -> AccuracyTable:
    """Return the sheet's table, which is empty if the file is absent or only a header."""
    if path.suffix.lower() not in SUFFIXES:
        raise VitlabError(f"{path}: proposals can be added only to a CSV file; name one that ends in .csv")
    if not path.exists():
        return AccuracyTable((), (), target or "accuracy")
    text = read_text(path)
    with located(path):
        columns, _ = _layout(text)
        if not delimited_records(text):
            blanks = measurements(dict.fromkeys(filter(None, columns)))
            return AccuracyTable((), (), choose_target([blanks], target, may_be_blank=True))
    return read_table(path, target, keep_unmeasured=True)


def _layout(text: str) -> tuple[list[str], str]:
    """Return the columns and the delimiter."""
    header = find_header(text)
    if header is None or "arch" not in map(standard_name, header.cells):
        raise VitlabError(
            "has no column arch, so proposals cannot be added to it; "
            "name a new file, or a copy of the scores.csv that a proxy run makes of this one"
        )
    return next(table_rows(text, header))[1], header.delimiter


def add_to_sheet(path: Path, archs: Sequence[Architecture], target: str = "accuracy") -> None:
    """Add a row for each of `archs` in the file's own form. `target` heads a new file's second column."""
    if not path.exists():
        target = target.lstrip("=+-@\t\r ")  # or it would be a formula; a column is found without them
        write_text(path, _lines([["arch", target], *([arch.text, ""] for arch in archs)], ",", "\n"))
        return
    content, plain = read_bytes(path), read_text(path)
    with located(path):
        columns, delimiter = _layout(plain)
    text, encoding = decode(content)
    if encoding in ("utf_16", "utf_32"):  # naming the byte order keeps a second mark out
        encoding += "_le" if content.startswith(codecs.BOM_LE) else "_be"
    line_end = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
    rows = [[arch.text if standard_name(name) == "arch" else "" for name in columns] for arch in archs]
    start = "" if text.endswith(("\r", "\n")) else line_end
    _append(path, (start + _lines(rows, delimiter, line_end)).encode(encoding))


def _lines(rows: Sequence[Sequence[str]], delimiter: str, line_end: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def _append(path: Path, addition: bytes) -> None:
    """Append all of `addition` or none. Writing in place keeps links and permissions."""
    try:
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(addition) != len(addition):
                file.truncate(size)
                raise OSError("the disk is full")
            os.fsync(file.fileno())
    except OSError as error:
        raise VitlabError(
            f"{path}: cannot be written: {error.strerror or error}; if a program has it open, close it"
        ) from error
