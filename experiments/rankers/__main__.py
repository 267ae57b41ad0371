"""Rewrites the tables in results/, in about three minutes."""

from importlib import import_module
from pathlib import Path

from experiments.parts import chosen_parts
from experiments.publishing import publish

for part in chosen_parts(__doc__, ("constants", "predictions", "guided")):
    for name, table in import_module(f"experiments.rankers.{part}").tables().items():
        publish(Path(__file__).parent / "results" / f"{name}.csv", table, 4)
