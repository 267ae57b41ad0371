"""Rewrites the tables in results/, in about three minutes."""

import argparse
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from vitlab.reports.tables import as_text, write_csv

PARTS = ("constants", "predictions", "guided")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; by default all")
parts = parser.parse_args().parts or PARTS
if not set(parts) <= set(PARTS):
    parser.error(f"valid parts: {', '.join(PARTS)}")
for part in parts:
    for name, table in import_module(f"experiments.rankers.{part}").tables().items():
        rows = [[round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in table.rows]
        write_csv(Path(__file__).parent / "results" / f"{name}.csv", replace(table, rows=rows))
        print(as_text(table), end="\n\n", flush=True)
