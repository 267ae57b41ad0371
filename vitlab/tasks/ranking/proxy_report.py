"""The report of a proxy run: the ranking, and its audit where there are accuracies."""

import math
from collections.abc import Mapping, Sequence

from vitlab.benchmarks.audit import Audit, audit
from vitlab.benchmarks.correlation import correlate
from vitlab.config.schema import Config
from vitlab.proxies.closed_form import closed_form, has_closed_form
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.module import ProxyModule
from vitlab.proxies.recommended import DEEPEST_CHECKED, RecommendedScorer
from vitlab.reports.figures import Series
from vitlab.reports.report import Picture, Report
from vitlab.reports.scatter import scatter_panels
from vitlab.reports.tables import BEST_SHOWN, COST_FORMATS, Table
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.ranking import rank_key
from vitlab.tasks.inputs.candidates import Candidates
from vitlab.tasks.ranking.audit_report import audit_files, audit_metrics, audit_tables, verdict

Columns = Mapping[str, list]


def proxy_report(module: ProxyModule, candidates: Candidates, config: Config) -> Report:
    columns = _ranked_columns(module, candidates)
    non_finite = sum(not math.isfinite(score) for score in module.scores)
    metrics: dict[str, float | None] = {"n": len(module.archs)}
    tables, lines = [_best_table(columns, candidates)], [_timing(module)]
    files = {"scores": Table("Scores", list(columns), list(zip(*columns.values(), strict=True)))}
    if non_finite:
        lines.append(f"{non_finite:,} scores are not finite; they rank last and are not correlated.")
    if (agreement := _closed_form_agreement(module)) is not None:
        metrics["closed_form_spearman"] = agreement
        lines.append(f"The scores agree with the closed form, which sees only shape, at ρ = {agreement:.3f}.")
    if isinstance(module.scorer, RecommendedScorer) and max(a.depth for a in module.archs) > DEEPEST_CHECKED:
        lines.append(
            f"Warning: this score is untested beyond {DEEPEST_CHECKED} blocks, and values later ones only by "
            "their size. Measure a few, and use +experiment=predict."
        )
    found = None
    if candidates.accuracies is None:
        lines.append(f"Nothing was correlated: {candidates.why_no_accuracies}")
    else:
        found = audit(candidates.trained, module.scores, candidates.accuracies, config.seed)
        top, best, worst = columns["accuracy"][0], max(columns["accuracy"]), min(columns["accuracy"])
        metrics |= audit_metrics(found) | {"top_pick_accuracy": top, "best_accuracy": best}
        tables += audit_tables(found, candidates.target)
        files |= audit_files(found)
        if candidates.trained[0] != candidates.archs[0]:
            lines.append(
                "The scores are of AutoFormer's own network, as in the paper. Parameters and FLOPs are of "
                "the one that ViT-Bench trained, which supernet=vitbench_autoformer scores."
            )
        lines += [
            f"The top pick's accuracy is {top:.2f}; the rows span {worst:.2f} to {best:.2f}.",
            verdict(found),
        ]
    metrics |= {
        "scoring_seconds": module.scoring_seconds,
        "from_cache": module.from_cache,
        "non_finite": non_finite,
    }
    return Report(
        title=f"{len(module.archs):,} architectures from {candidates.origin}, ranked without training",
        metrics=metrics,
        tables=tables,
        conclusions=lines,
        csv_files=files,
        pictures={"scores": _plot(columns, found, candidates)},
        details={
            "proxy": str(config.proxy.definition),
            "engine": config.proxy.engine,
            "variant": getattr(config.proxy.definition, "variant", None),
            "space": candidates.space,
            "target": candidates.target,
            "best_arch": columns["arch"][0],
        },
    )


def _ranked_columns(module: ProxyModule, candidates: Candidates) -> Columns:
    accuracies: Sequence[float | None] = candidates.accuracies or [None] * len(module.archs)
    trained = candidates.trained
    order = sorted(range(len(trained)), key=lambda row: rank_key(trained[row], module.scores[row]))
    columns: dict[str, Sequence] = {
        "arch": [arch.text for arch in module.archs],
        "params": list(map(count_params, trained)),
        "flops": list(map(count_flops, trained)),
        "score": module.scores,
        "accuracy": accuracies,
        **module.parts,
    }
    return {name: [column[row] for row in order] for name, column in columns.items()}


def _closed_form_agreement(module: ProxyModule) -> float | None:
    scorer = module.scorer
    if not isinstance(scorer, ForwardScorer) or not has_closed_form(scorer.proxy):
        return None
    return correlate(module.scores, list(map(closed_form(scorer.proxy), module.archs))).spearman


def _best_table(columns: Columns, candidates: Candidates) -> Table:
    names = ["score", "params", "flops", *["accuracy"] * (candidates.accuracies is not None), "arch"]
    rows = list(zip(*(columns[name][:BEST_SHOWN] for name in names), strict=True))
    formats = COST_FORMATS | {"accuracy": "{:.2f}".format}
    return Table("Best architectures", names, rows, formats)


def _timing(module: ProxyModule) -> str:
    computed = len(module.archs) - module.from_cache
    cached = f" The cache served {module.from_cache:,} more, outside that time." if module.from_cache else ""
    if not computed:
        return f"The cache served all {module.from_cache:,} scores ({module.scorer}); nothing was computed."
    return f"Scored {computed:,} architectures in {module.scoring_seconds:.1f} s ({module.scorer}).{cached}"


def _plot(columns: Columns, found: Audit | None, candidates: Candidates) -> Picture:
    score = Series("proxy score", columns["score"])
    size = Series("parameters (millions)", [count / 1e6 for count in columns["params"]])
    if found is None:
        return scatter_panels([size], score, [""], "Each architecture's score against its size.")

    def rho(name: str) -> str:
        value = found.standings[name].spearman
        return "ρ undefined" if value is None else f"ρ = {value:.3f}"

    accuracy = Series(f"accuracy ({candidates.target})", columns["accuracy"])
    titles = [f"Proxy: {rho('score')}", f"Parameter count: {rho('params')}"]
    return scatter_panels(
        [score, size], accuracy, titles, "Accuracy against the proxy, and against size alone."
    )
