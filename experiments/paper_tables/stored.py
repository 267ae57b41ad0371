"""A stored table with some of its lines replaced."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError
from vitlab.reports.tables import Table


def with_stored_lines(fresh: Table, path: Path) -> Table:
    """Return the table at `path`, with the lines of `fresh` in place of those of their proxy and setting."""
    if not path.is_file():
        raise VitlabError(f"{path}: --only updates a stored table; leave it out to write the whole table")
    columns, *stored = csv.reader(path.read_text(encoding="utf-8").splitlines())
    rows: dict[tuple[str, ...], Any] = {
        (proxy, setting): [proxy, setting, *(float(cell) if cell else None for cell in figures), int(n), note]
        for proxy, setting, *figures, n, note in stored
    }
    new = {tuple(row[:2]): row for row in fresh.rows}
    if columns != list(fresh.columns) or len(rows) < len(stored) or not new.keys() <= rows.keys():
        raise VitlabError(f"{path}: has other lines than today's table; write it again without --only")
    return replace(fresh, rows=list((rows | new).values()))
