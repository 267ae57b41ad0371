"""Our figure for each line, beside the paper's."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from experiments.paper_tables.catalogue import Line
from experiments.paper_tables.causes import Finding, cause
from experiments.paper_tables.costs import seconds_each
from experiments.paper_tables.protocol import Protocol, Proxy, Rival, Setting, accuracies
from experiments.paper_tables.scoring import Scores
from vitlab.benchmarks.correlation import correlate
from vitlab.reports.tables import Table
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.ranking import rank_key

# Each figure's heading, and the decimals that the paper gives it.
HEADINGS = {
    "spearman": ("ρ", 3),
    "kendall": ("τ", 3),
    "params": ("M parameters", 1),
    "flops": ("GFLOPs", 1),
    "top1": ("top-1", 2),
    "hours": ("hours for 1,000", 2),
}


def compare(
    title: str, lines: Sequence[Line], scores: Mapping[tuple[Setting, Proxy], Scores], protocol: Protocol
) -> Table:
    figures, rows = list(lines[0].printed), []
    columns, formats = ["proxy", "setting"], {}
    for heading, decimals in map(HEADINGS.__getitem__, figures):
        columns += (names := [heading, f"{heading}, paper", f"{heading}, difference"])
        formats |= {name: f"{{:{sign}.{decimals}f}}".format for name, sign in zip(names, "--+", strict=True)}
    finite = {key: {a: s for a, s in own.items() if math.isfinite(s)} for key, own in scores.items()}
    found = {
        (line.column, line.proxy): _our_figures(line, finite[line.setting, line.proxy], protocol)
        for line in lines
    }
    for line in lines:
        ours, count, cells = (
            found[line.column, line.proxy],
            len(finite[line.setting, line.proxy]),
            list[Any](),
        )
        for figure in figures:
            value, printed = ours.get(figure), line.printed[figure]
            value = None if value is None else round(value, HEADINGS[figure][1])
            cells += value, printed, None if value is None or printed is None else round(value - printed, 3)
        finding = Finding(ours.get("spearman"), count)
        if isinstance(line.proxy, Rival):
            other = found.get((line.column, line.proxy.other_variant), {}) if line.proxy.variant else {}
            finding = finding._replace(batch=protocol.batch(line.proxy), other_variant=other.get("spearman"))
        notes = _conditions(line, finding, protocol), cause(line, finding) if count else ""
        rows.append([line.label, line.column, *cells, count, "; ".join(filter(None, notes))])
    return Table(title, [*columns, "n", "note"], rows, formats)


def _our_figures(line: Line, scores: Scores, protocol: Protocol) -> dict[str, float | None]:
    if not scores:
        return {}
    truth, archs = accuracies(line.setting.benchmark, line.target), list(scores)
    if "top1" in line.printed:
        pick = min(archs, key=lambda arch: rank_key(arch, scores[arch]))
        return {
            "params": count_params(pick) / 1e6,
            "flops": count_flops(pick) / 1e9,
            "top1": truth[pick],
            "hours": seconds_each(protocol, line.setting, line.proxy) * 1000 / 3600,
        }
    if line.is_resampled:
        archs = Random(line.setting.seed).choices(archs, k=len(archs))
    return correlate([scores[arch] for arch in archs], [truth[arch] for arch in archs])._asdict()


def _conditions(line: Line, ours: Finding, protocol: Protocol) -> str:
    """How the run falls short of the published protocol."""
    rows = len(protocol.rows(line.setting, line.proxy))
    if not rows:
        return "not run: needs --full"
    if not protocol.source(line.setting, line.proxy):
        return "not run: needs --images"
    reductions = {
        "a seeded sample": rows < len(accuracies(line.setting.benchmark)),
        f"batch of {ours.batch}": ours.batch > 1,
        f"{rows - ours.rows} not finite": ours.rows < rows,
    }
    return ", ".join(words for words, holds in reductions.items() if holds)
