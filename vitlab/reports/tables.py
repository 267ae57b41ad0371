"""Tables for the terminal and for CSV files."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vitlab.spaces.counts import short_count
from vitlab.storage.atomic import write_bytes

COST_FORMATS = {"params": short_count, "flops": short_count}
BEST_SHOWN = 5  # rows of a ranking that a report prints
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Table:
    """Cells hold raw values. `formats` shows those of a column to people; `blank` stands for None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    blank: str = "-"

    @classmethod
    def from_columns(
        cls, title: str, columns: Mapping[str, Sequence[Any]], formats: Mapping[str, Callable[[Any], str]]
    ) -> "Table":
        return cls(title, list(columns), list(zip(*columns.values(), strict=True)), formats)

    def shown_rows(self) -> list[list[str]]:
        return [[self._shown(*cell) for cell in zip(self.columns, row, strict=True)] for row in self.rows]

    def numeric_columns(self) -> list[bool]:
        return [not any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.columns))]

    def _shown(self, column: str, value: Any) -> str:
        if value is None:
            return self.blank
        if column in self.formats:
            return self.formats[column](value)
        if isinstance(value, float):
            return f"{value:,.1f}" if abs(value) >= 1000 else f"{value:.3f}"
        return f"{value:,}" if type(value) is int else str(value)


def accuracy_format(accuracies: Iterable[float]) -> Callable[[Any], str]:
    """Return a format that is exact to 0.01%, whether the accuracies are percentages or fractions."""
    return ("{:.2f}" if max(accuracies, default=100) > 1 else "{:.4f}").format


def as_text(table: Table) -> str:
    lines = [list(table.columns), *table.shown_rows()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    pads = [str.rjust if numeric else str.ljust for numeric in table.numeric_columns()]
    padded = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True))
        for line in lines
    )
    return "\n".join([table.title, *(f"  {line}".rstrip() for line in padded)])


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def path_cell(path: str) -> str:
    """Return a relative path in a form that is no formula, and still opens the file."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def write_csv(path: Path, table: Table) -> None:
    write_bytes(path, csv_bytes((table.columns, *table.rows)))
