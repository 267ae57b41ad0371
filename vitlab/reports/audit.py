"""The audit as metrics, tables and one sentence."""

from collections.abc import Callable

from vitlab.benchmarks.audit import RIVALS, Audit, Standing
from vitlab.benchmarks.bootstrap import FEWEST_RESAMPLED_ROWS, Interval
from vitlab.benchmarks.correlation import FEWEST_ROWS
from vitlab.reports.tables import Table

OUTCOMES = {1: "beats", 0: "cannot be told apart from", -1: "loses to"}  # by a paired interval's sign
_NAMES = {"score": "the proxy", "params": "parameters", "flops": "FLOPs", "depth": "depth"}


def audit_metrics(audit: Audit) -> dict[str, float | None]:
    return {
        figure if name == "score" else f"{figure}/{name}": value
        for name, standing in audit.standings.items()
        for figure, value in standing._asdict().items()
        if name != "score" or not figure.startswith("lead")
    }


def audit_files(audit: Audit) -> dict[str, Table]:
    standings = [(name, *standing) for name, standing in audit.standings.items()]
    groups = [(group.width, group.depth, group.rows, *group.spearman.values()) for group in audit.groups]
    within = ("width", "depth", "rows", "spearman", *(f"spearman/{name}" for name in RIVALS))
    return {
        "audit": Table("Audit", ("ranked_by", *Standing._fields), standings),
        "audit_groups": Table("Within each width and depth", within, groups),
    }


def audit_tables(audit: Audit, target: str | None, shown: Callable[[float], str]) -> list[Table]:
    """Return the audit's tables. `shown` formats an accuracy. Regret is in the unit of the accuracies."""
    rows = [(_NAMES[name], standing) for name, standing in audit.standings.items()]
    correlations = [
        (
            name,
            s.spearman,
            str(Interval(s.spearman_low, s.spearman_high)),
            s.kendall,
            "" if s.lead is None else f"{s.lead:+.3f}",
            "" if s.lead is None else str(Interval(s.lead_low, s.lead_high)),
        )
        for name, s in rows
    ]
    return [
        Table(
            f"Rank correlation with accuracy ({target}, {audit.rows:,} rows)",
            ("ranked by", "Spearman ρ", "95% interval", "Kendall τ", "the proxy's lead", "paired interval"),
            correlations,
            blank="undefined",
        ),
        Table(
            "With size held fixed, and at the top",
            ("ranked by", "partial ρ", "ρ in a width and depth", "top 10% found", "regret"),
            [(name, s.partial, s.within, s.top_precision, s.regret) for name, s in rows],
            {"top 10% found": "{:.0%}".format, "regret": shown},
            blank="undefined",
        ),
    ]


def verdict(audit: Audit) -> str:
    """Return one sentence on how the proxy compares with parameter count, resting on the intervals."""
    score, params = audit.standings["score"], audit.standings["params"]
    if score.spearman is None:
        return (
            "The proxy cannot be compared with parameter count here: a correlation needs at least "
            f"{FEWEST_ROWS} rows whose scores and accuracies vary."
        )
    if params.spearman is None:
        return f"Parameter count is constant here, so the proxy's ρ = {score.spearman:.3f} has no rival."
    figures = f"ρ = {score.spearman:.3f} against {params.spearman:.3f}"
    lead, own = Interval(params.lead_low, params.lead_high), Interval(score.spearman_low, score.spearman_high)
    if lead.low is None:
        return (
            f"Fewer than {FEWEST_RESAMPLED_ROWS} rows cannot tell the proxy from parameter count "
            f"here: {figures}."
        )
    if lead.sign > 0 and own.sign <= 0:  # a lead over a rival that ranks backwards is no merit
        return (
            f"Neither the proxy nor parameter count here is shown to rank above chance: {figures} "
            f"(95% interval of the proxy's ρ: {own})."
        )
    sentence = (
        f"The proxy {OUTCOMES[lead.sign]} parameter count here: {figures} "
        f"(95% interval of the difference: {lead})."
    )
    if Interval(params.spearman_low, params.spearman_high).sign < 0:
        sentence += f" Accuracy falls with size: smallest first gives ρ = {-params.spearman:.3f}."
    return sentence
