"""The report of a proxy run: the ranking, and its audit where there are accuracies."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vitlab.benchmarks.audit import Audit, audit
from vitlab.benchmarks.correlation import correlate
from vitlab.reports.audit import audit_files, audit_metrics, audit_tables, verdict
from vitlab.reports.report import Picture, Report, Series
from vitlab.reports.scatter import scatter_panels
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table, accuracy_format
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.ranking import rank_key


class Scores(NamedTuple):
    """The sequences have one entry for each architecture."""

    archs: Sequence[Architecture]
    values: Sequence[float]
    parts: Mapping[str, Sequence[float | None]]  # of a score that combines several
    scorer: str  # in words
    seconds: float
    from_cache: int
    closed_form: Sequence[float] | None = None  # what the scores approach, where that is known


class Measurements(NamedTuple):
    trained: Sequence[Architecture]  # the networks that reached the accuracies
    accuracies: Sequence[float]
    target: str


def proxy_report(
    scores: Scores, measured: Measurements | None, origin: str, seed: int, caveats: Sequence[str] = ()
) -> Report:
    """Return the report of a ranking. `origin` says where the architectures come from."""
    costed = measured.trained if measured else scores.archs
    order = sorted(range(len(costed)), key=lambda row: rank_key(costed[row], scores.values[row]))
    unranked: dict[str, Sequence[Any]] = {
        "arch": [arch.text for arch in scores.archs],
        "params": list(map(count_params, costed)),
        "flops": list(map(count_flops, costed)),
        "score": scores.values,
        "accuracy": measured.accuracies if measured else [None] * len(order),
        **scores.parts,
    }
    columns = {name: [column[row] for row in order] for name, column in unranked.items()}
    non_finite = sum(not math.isfinite(score) for score in scores.values)
    metrics: dict[str, float | None] = {"n": len(order)}
    lines = [_timing(scores)]
    if non_finite:
        lines.append(f"{non_finite:,} scores are not finite; they rank last and are not correlated.")
    if scores.closed_form and (rho := correlate(scores.values, scores.closed_form).spearman) is not None:
        metrics["closed_form_spearman"] = rho
        lines.append(f"The scores agree with the closed form, which sees only shape, at ρ = {rho:.3f}.")
    lines += caveats

    files, tables = {"scores": Table.from_columns("Scores", columns, {})}, []
    shown, text = (
        ["score", "params", "flops", "arch"],
        accuracy_format(measured.accuracies if measured else ()),
    )
    score = Series("proxy score", columns["score"])
    size = Series("parameters (millions)", [count / 1e6 for count in columns["params"]])
    if measured:
        found = audit(measured.trained, scores.values, measured.accuracies, seed)
        top, best, worst = columns["accuracy"][0], max(columns["accuracy"]), min(columns["accuracy"])
        shown.insert(-1, "accuracy")
        metrics |= audit_metrics(found) | {"top_pick_accuracy": top, "best_accuracy": best}
        tables, files = audit_tables(found, measured.target, text), files | audit_files(found)
        span = f"the rows span {text(worst)} to {text(best)}"
        lines += [f"The top pick's accuracy is {text(top)}; {span}.", verdict(found)]
        picture = _audit_figure(
            score, size, Series(f"accuracy ({measured.target})", columns["accuracy"]), found
        )
    else:
        picture = scatter_panels([size], score, [""], "Each architecture's score against its size.")
    formats = {**COST_FORMATS, "accuracy": text}
    first = Table.from_columns("Best architectures", {n: columns[n][:BEST_SHOWN] for n in shown}, formats)
    return Report(
        title=f"{len(order):,} architectures from {origin}, ranked without training",
        metrics=metrics
        | {"scoring_seconds": scores.seconds, "from_cache": scores.from_cache, "non_finite": non_finite},
        tables=[first, *tables],
        conclusions=lines,
        csv_files=files,
        pictures={"scores": picture},
        details={"best_arch": columns["arch"][0]},
    )


def _timing(scores: Scores) -> str:
    computed = len(scores.archs) - scores.from_cache
    cached = f" The cache served {scores.from_cache:,} more, outside that time." if scores.from_cache else ""
    if not computed:
        return f"The cache served all {scores.from_cache:,} scores ({scores.scorer}); nothing was computed."
    return f"Scored {computed:,} architectures in {scores.seconds:.1f} s ({scores.scorer}).{cached}"


def _audit_figure(score: Series, size: Series, accuracy: Series, found: Audit) -> Picture:
    def rho(name: str) -> str:
        value = found.standings[name].spearman
        return "ρ undefined" if value is None else f"ρ = {value:.3f}"

    titles = [f"Proxy: {rho('score')}", f"Parameter count: {rho('params')}"]
    caption = "Accuracy against the proxy, and against size alone."
    return scatter_panels([score, size], accuracy, titles, caption)
