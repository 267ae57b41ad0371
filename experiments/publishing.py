"""Storing and showing an experiment's table."""

from dataclasses import replace
from pathlib import Path

from vitlab.reports.tables import Table, as_text, write_csv


def publish(path: Path, table: Table, decimals: int) -> None:
    rows = [
        [round(cell, decimals) if isinstance(cell, float) else cell for cell in row] for row in table.rows
    ]
    write_csv(path, replace(table, rows=rows))
    print(as_text(table), end="\n\n", flush=True)
