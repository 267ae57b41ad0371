"""What the experiments' commands share."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vitlab.reports.tables import Table, as_text, write_csv


def chosen_parts(description: str | None, parts: Sequence[str]) -> Sequence[str]:
    """Those that the command line names, or all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if not set(chosen) <= set(parts):
        parser.error(f"valid parts: {', '.join(parts)}")
    return chosen


def publish(path: Path, table: Table, decimals: int) -> None:
    rows = [
        [round(cell, decimals) if isinstance(cell, float) else cell for cell in row] for row in table.rows
    ]
    write_csv(path, replace(table, rows=rows))
    print(as_text(table), end="\n\n", flush=True)
