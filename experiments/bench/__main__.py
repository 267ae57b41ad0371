"""`make bench`, or `make bench ARGS=scoring` for one part. Run it on an idle machine."""

from importlib import import_module

import torch

from experiments.bench.timing import Figure
from experiments.parts import chosen_parts
from vitlab.reports.tables import Table, as_text
from vitlab.runtime.provenance import cpu_name

PARTS = (
    "scoring",
    "precision",
    "proxies",
    "predictor",
    "search",
    "training",
    "tuning",
    "calibration",
    "classify",
    "scaling",
)

parts = chosen_parts(__doc__, PARTS)
print(f"{cpu_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
for part in parts:
    figures = list(import_module(f"experiments.bench.{part}").figures())
    print("\n" + as_text(Table(part.capitalize(), Figure._fields, figures)), flush=True)
