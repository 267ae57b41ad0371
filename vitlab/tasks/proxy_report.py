"""The report of a proxy run: the ranking, and its correlations beside those of plain size."""

import math
from collections.abc import Mapping, Sequence

from vitlab.benchmarks.correlation import FEWEST_ROWS, Correlation, correlate
from vitlab.config.schema import Config
from vitlab.proxies.module import ProxyModule
from vitlab.reports.figures import Series, scatter_panels
from vitlab.reports.report import Picture, Report
from vitlab.reports.tables import Table
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.counts import short_count
from vitlab.spaces.ranking import rank_key
from vitlab.tasks.candidates import Candidates

BEST_SHOWN = 5
_YARDSTICKS = {"params": "parameters", "flops": "FLOPs", "depth": "depth"}
Columns = Mapping[str, list]


def proxy_report(module: ProxyModule, candidates: Candidates, config: Config) -> Report:
    columns = _ranked_columns(module, candidates)
    non_finite = sum(not math.isfinite(score) for score in module.scores)
    metrics: dict[str, float | None] = {"n": len(module.archs)}
    tables = [_best_table(columns, candidates)]
    conclusions = [_timing(module)]
    if non_finite:
        conclusions.append(f"{non_finite:,} scores are not finite; they rank last and are not correlated.")
    correlations: dict[str, Correlation] = {}
    if candidates.accuracies is None:
        conclusions.append(f"Nothing was correlated: {candidates.why_no_accuracies}")
    else:
        correlations = {
            name: correlate(columns[name], columns["accuracy"]) for name in ("score", *_YARDSTICKS)
        }
        for name, correlation in correlations.items():
            suffix = "" if name == "score" else f"/{name}"
            metrics |= {kind + suffix: value for kind, value in correlation._asdict().items()}
        metrics |= {"top_pick_accuracy": columns["accuracy"][0], "best_accuracy": max(columns["accuracy"])}
        tables.append(_correlation_table(correlations, str(module.scorer), candidates))
        conclusions += _verdict(correlations, columns)
    metrics |= {
        "scoring_seconds": module.scoring_seconds,
        "from_cache": module.from_cache,
        "non_finite": non_finite,
    }
    saved = ("arch", "params", "flops", "score", "accuracy")
    return Report(
        title=f"{len(module.archs):,} architectures from {candidates.origin}, ranked without training",
        metrics=metrics,
        tables=tables,
        conclusions=conclusions,
        csv_files={
            "scores": Table("Scores", saved, list(zip(*map(columns.__getitem__, saved), strict=True)))
        },
        pictures={"scores": _plot(columns, correlations, candidates)},
        details={
            "proxy": str(config.proxy.definition),
            "engine": config.proxy.engine,
            "space": candidates.space,
            "target": candidates.target,
            "best_arch": columns["arch"][0],
        },
    )


def _ranked_columns(module: ProxyModule, candidates: Candidates) -> Columns:
    accuracies: Sequence[float | None] = candidates.accuracies or [None] * len(module.archs)
    rows = sorted(
        zip(module.archs, module.scores, accuracies, strict=True), key=lambda row: rank_key(*row[:2])
    )
    archs = [arch for arch, _, _ in rows]
    return {
        "arch": [arch.text for arch in archs],
        "params": list(map(count_params, archs)),
        "flops": list(map(count_flops, archs)),
        "depth": [arch.depth for arch in archs],
        "score": [score for _, score, _ in rows],
        "accuracy": [accuracy for _, _, accuracy in rows],
    }


def _best_table(columns: Columns, candidates: Candidates) -> Table:
    names = ["score", "params", "flops", *["accuracy"] * (candidates.accuracies is not None), "arch"]
    rows = list(zip(*(columns[name][:BEST_SHOWN] for name in names), strict=True))
    formats = {"params": short_count, "flops": short_count, "accuracy": "{:.2f}".format}
    return Table("Best architectures", names, rows, formats)


def _correlation_table(correlations: Mapping[str, Correlation], proxy: str, candidates: Candidates) -> Table:
    rows = [(_YARDSTICKS.get(name, proxy), *correlation) for name, correlation in correlations.items()]
    title = f"Rank correlation with accuracy ({candidates.target}, {len(candidates.archs):,} rows)"
    return Table(title, ("ranked by", "Spearman ρ", "Kendall τ"), rows, blank="undefined")


def _timing(module: ProxyModule) -> str:
    computed = len(module.archs) - module.from_cache
    cached = f" The cache served {module.from_cache:,} more, outside that time." if module.from_cache else ""
    if not computed:
        return f"The cache served all {module.from_cache:,} scores ({module.scorer}); nothing was computed."
    return f"Scored {computed:,} architectures in {module.scoring_seconds:.1f} s ({module.scorer}).{cached}"


def _rho(correlation: Correlation) -> str:
    return "ρ undefined" if correlation.spearman is None else f"ρ = {correlation.spearman:.3f}"


def _verdict(correlations: Mapping[str, Correlation], columns: Columns) -> list[str]:
    score, params, accuracies = correlations["score"], correlations["params"], columns["accuracy"]
    lines = [f"The proxy has {_rho(score)} here, and plain parameter count {_rho(params)}."]
    if score.spearman is None:
        lines.append(f"A correlation needs at least {FEWEST_ROWS} rows whose scores and accuracies vary.")
    elif params.spearman is not None and params.spearman > score.spearman:
        lines[0] += " Parameter count ranks these rows better."
    best, worst = max(accuracies), min(accuracies)
    return [
        *lines,
        f"The top pick's accuracy is {accuracies[0]:.2f}; the rows span {worst:.2f} to {best:.2f}.",
    ]


def _plot(columns: Columns, correlations: Mapping[str, Correlation], candidates: Candidates) -> Picture:
    score = Series("proxy score", columns["score"])
    size = Series("parameters (millions)", [count / 1e6 for count in columns["params"]])
    if not correlations:
        return scatter_panels([size], score, [""], "Each architecture's score against its size.")
    accuracy = Series(f"accuracy ({candidates.target})", columns["accuracy"])
    titles = [f"Proxy: {_rho(correlations['score'])}", f"Parameter count: {_rho(correlations['params'])}"]
    return scatter_panels(
        [score, size], accuracy, titles, "Accuracy against the proxy, and against size alone."
    )
