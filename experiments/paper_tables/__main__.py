"""Rewrites the paper's tables in results/, as Markdown, CSV and LaTeX. Run it again to continue."""

import argparse
import sys
from pathlib import Path

from experiments.paper_tables.catalogue import FIGURES, TABLES, Line, figure_lines, table_lines
from experiments.paper_tables.comparison import compare
from experiments.paper_tables.markup import as_latex, as_markdown
from experiments.paper_tables.plots import comparison_png
from experiments.paper_tables.protocol import Protocol, Rival
from experiments.paper_tables.scoring import score_all
from experiments.paper_tables.stored import with_stored_lines
from vitlab.errors import VitlabError
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.reports.tables import as_text, write_csv
from vitlab.storage.atomic import write_bytes, write_text
from vitlab.storage.locations import cache_dir

TITLES = {f"table_{n}": f"Table {n}: {table.title}" for n, table in TABLES.items()}
TITLES |= {f"figure_{n}": f"Figure {n}: {figure.title}" for n, figure in FIGURES.items()}


def lines_of(name: str) -> list[Line]:
    kind, _, number = name.partition("_")
    return (table_lines if kind == "table" else figure_lines)(int(number))


def preface(line: Line) -> str:
    words = (
        "Ours, the paper's (Nguyen and Cheung), and ours minus the paper's; n is our number of rows. Unless "
        "the setting says otherwise, our feature proxies read a Gaussian image, and the paper's a photograph."
    )
    if line.is_resampled:
        words += (
            " The paper draws new architectures for each seed. The public tables are fixed, so here the seed"
            " draws the weights, the input, and a resample of the rows with replacement."
        )
    if "hours" in line.printed:
        words += (
            " Each pick is among our n rows, not the paper's candidates, so the two need not agree."
            " Our hours are scaled from a sample, on another device than the paper's GPU."
        )
    return words


def write_all(names: list[str], protocol: Protocol, folder: Path, only: list[str] | None) -> None:
    lines = {name: lines_of(name) for name in names}
    if only:
        lines = {
            name: chosen
            for name, own in lines.items()
            if (chosen := [line for line in own if isinstance(line.proxy, Rival) and line.proxy.name in only])
        }
    wanted = [(line.setting, line.proxy) for own in lines.values() for line in own]
    scores = score_all(protocol, wanted, cache_dir() / "scores")
    for name, own in lines.items():
        table = compare(TITLES[name], own, scores, protocol)
        if only:
            table = with_stored_lines(table, folder / f"{name}.csv")
        write_csv(folder / f"{name}.csv", table)
        write_text(folder / f"{name}.md", as_markdown(table, preface(own[0])))
        write_text(folder / f"{name}.tex", as_latex(table, preface(own[0])))
        if name.startswith("figure"):
            write_bytes(folder / f"{name}.png", comparison_png(table))
        print(as_text(table), end="\n\n")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="name", help="such as table_1 or figure_9; by default all")
parser.add_argument(
    "--images", help="a folder or archive of class folders, for the lines that read photographs"
)
parser.add_argument("--full", action="store_true", help="every baseline on every row, with batches of 64")
parser.add_argument(
    "--only",
    nargs="+",
    choices=BASELINES,
    metavar="BASELINE",
    help="compute their lines, and keep the others",
)
parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "results")
arguments = parser.parse_args()
if not set(arguments.names) <= set(TITLES):
    parser.error(f"valid names: {', '.join(TITLES)}")
try:
    chosen = Protocol(arguments.images, arguments.full, arguments.device)
    write_all(arguments.names or list(TITLES), chosen, arguments.folder, arguments.only)
except VitlabError as error:
    sys.exit(f"Error: {error}")
