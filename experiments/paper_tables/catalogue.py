"""The paper's tables and figures as lists of lines. The figures that it prints are in printed/."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from experiments.paper_tables.protocol import ONE_PASS, Feed, Proxy, Rival, Setting
from vitlab.benchmarks.published import PUBLISHED
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.proxies.feature_proxy import AXES, MEASURES, FeatureProxy

PRINTED = Path(__file__).parent / "printed"


class Line(NamedTuple):
    label: str
    column: str  # the paper's heading over these figures
    setting: Setting
    proxy: Proxy
    target: str | None
    printed: Mapping[str, float | None]
    is_resampled: bool = False


class PaperTable(NamedTuple):
    title: str
    common: str = ""  # what all of its lines share, in the words of printed/
    seed: int | None = None  # of the weights, and of a resample of the rows
    added: tuple[str, ...] = ()  # baselines that the paper does not compare with


class PaperFigure(NamedTuple):
    """A view of Table 11 or 12."""

    title: str
    table: int
    is_combined: bool
    columns: tuple[str, ...]


_AUTOFORMER, _PIT = "vitbench_autoformer", "vitbench_pit u=8"
TABLES = {
    1: PaperTable("Every feature on Tiny"),
    2: PaperTable("Token entropy against the baselines", added=("synflow", "meco", "zico", "az_nas")),
    3: PaperTable("Each proxy's top pick on Tiny"),
    5: PaperTable("Each proxy's top pick on Tiny and Small"),
    8: PaperTable("Table 2 at seed 0", seed=0),
    9: PaperTable("Table 2 at seed 10", seed=10),
    10: PaperTable("Table 2 at seed 20", seed=20),
    11: PaperTable("Entropy on Tiny, by u"),
    12: PaperTable("Minimum eigenvalue on Tiny, by u", "min_eigen"),
    13: PaperTable("Token entropy of every feature on Small and Base"),
    14: PaperTable("Which image of the batch is read"),
    15: PaperTable("A photograph against a Gaussian image"),
    16: PaperTable("A photograph with added noise"),
    17: PaperTable("Tiny's accuracy under Gaussian noise"),
    18: PaperTable("ViT-Bench's AutoFormers, CIFAR-100", f"{_AUTOFORMER} c100_kd_acc"),
    19: PaperTable("ViT-Bench's AutoFormers, CIFAR-100, against the baselines", _AUTOFORMER),
    20: PaperTable("ViT-Bench's AutoFormers, Flowers", f"{_AUTOFORMER} flower_kd_acc"),
    21: PaperTable("ViT-Bench's AutoFormers, Flowers, against the baselines", f"{_AUTOFORMER} embedding"),
    22: PaperTable("PiT, Flowers", f"{_PIT} flower_kd_acc"),
    23: PaperTable("PiT, CIFAR-100, against the baselines", f"{_PIT} embedding"),
    24: PaperTable("PiT, Flowers, against the baselines", f"{_PIT} embedding"),
    25: PaperTable("PiT, Chaoyang, against the baselines", f"{_PIT} embedding"),
}


def _figures() -> Iterator[PaperFigure]:
    measures = {11: "Entropy", 12: "Minimum eigenvalue"}
    views = [(table, "by axis", tuple(f"{axis} u=1" for axis in AXES)) for table in measures]
    views += [
        (table, f"on the {axis} axis, by u", tuple(f"{axis} u={u}" for u in (1, 4, 8, 16)))
        for table in measures
        for axis in AXES
    ]
    for table, view, columns in views:
        for kind in ("single", "combined"):
            yield PaperFigure(
                f"{measures[table]} of {kind} features {view}", table, kind == "combined", columns
            )


FIGURES = dict(enumerate(_figures(), start=9))


def table_lines(number: int) -> list[Line]:
    """The paper's lines, a baseline once for each variant; then the rivals that it leaves out."""
    table, lines = TABLES[number], []
    for row in csv.DictReader((PRINTED / f"table_{number}.csv").read_text().splitlines()):
        label, column = row.pop("proxy"), row.pop("setting")
        printed = {figure: float(cell) if cell else None for figure, cell in row.items()}
        name, *words = label.split()
        setting, target, keys = _understood([*table.common.split(), *words], column)
        line = Line(label, column, setting, Rival(name), target, printed, table.seed is not None)
        line = line._replace(setting=setting._replace(seed=table.seed or 0))
        if name in ONE_PASS:
            variants = [Rival(name, "released"), Rival(name, "intended")]
            lines += [line._replace(label=_title(rival), proxy=rival) for rival in variants]
        elif name in BASELINES:
            lines.append(line._replace(label=_title(Rival(name))))
        else:
            lines.append(line._replace(proxy=FeatureProxy(features=name, **keys)))
    contests = {line.column: line for line in lines if isinstance(line.proxy, Rival)}.values()
    return lines + [
        line._replace(label=_title(rival), proxy=rival, printed=dict.fromkeys(line.printed))
        for rival in map(Rival, (*table.added, "params"))
        for line in contests
    ]


def figure_lines(number: int) -> list[Line]:
    figure = FIGURES[number]
    return [
        line._replace(printed={"spearman": line.printed["spearman"]})
        for line in table_lines(figure.table)
        if line.column in figure.columns and ("+" in line.label or line.label == "qkv") == figure.is_combined
    ]


def _title(rival: Rival) -> str:
    return str(rival.definition).removesuffix(" variant")


def _understood(words: list[str], column: str) -> tuple[Setting, str | None, dict[str, Any]]:
    """The setting, the target and a feature proxy's keys that these words name."""
    setting, target, keys = Setting("ood_tiny"), None, dict[str, Any]()
    for word in [*words, *([column] if column in get_args(Feed) else column.split())]:
        if word in PUBLISHED:
            setting = setting._replace(benchmark=word)
        elif word in get_args(Feed):
            setting = setting._replace(feed=word)  # type: ignore[arg-type]
        elif word.startswith("u="):
            keys["u"] = int(word[2:])
        elif word in MEASURES + AXES:
            keys["measure" if word in MEASURES else "axis"] = word
        else:
            target = word
    return setting, target, keys
