"""Chooses a search's winner: its best candidate that measures within the latency limit."""

import math
from collections.abc import Callable, Sequence

from vitlab.errors import VitlabError
from vitlab.search.archive import Archive, Trial
from vitlab.search.latency_check import LatencyCheck
from vitlab.search.optimum import optimum, span_within
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget, Limit
from vitlab.tasks.search.plan import SearchPlan

LEAST_TIGHTENING = 0.01  # of the predicted latency, for each further exact solution
ROUNDING = 1e-9


def choose_winner(archive: Archive, check: LatencyCheck | None) -> Trial:
    ranked = [trial for trial in archive.best(len(archive)) if math.isfinite(trial.score)]
    if not ranked:
        raise VitlabError(
            "no architecture had a finite score, so there is no winner; check the weights and images"
        )
    if check is None:
        return ranked[0]
    if winner := next((trial for trial in ranked if check.keeps_limit(trial.arch)), None):
        return winner
    fastest = min(ranked, key=lambda trial: check.predict(trial.arch))  # it may have been rejected untimed
    if check.milliseconds(fastest.arch) <= check.limit:
        return fastest
    raise VitlabError(
        f"search.max_latency_ms={check.limit:g}: no candidate keeps it when timed whole, so there is no "
        f"winner; the fastest of the {len(check.measured):,} timed took "
        f"{min(check.measured.values()):.4g} ms. Raise the limit, or run again on an idle machine"
    )


def add_faster_optima(
    plan: SearchPlan,
    archive: Archive,
    check: LatencyCheck,
    score: Callable[[Sequence[Architecture]], Sequence[float]],
) -> None:
    """Solve an exact search again under tighter predictions, until its optimum measures within the limit."""
    arch, latency, objective = archive.trials[-1].arch, plan.costs["latency_ms"], plan.closed_form
    assert objective
    while (measured := check.milliseconds(arch)) > check.limit:
        span = span_within(plan.space, plan.budget, latency)
        assert span, "the budget has been checked"
        tighter = latency(arch) * min(check.limit / measured, 1 - LEAST_TIGHTENING)
        limit = Limit("latency_ms", latency, most=max(tighter, span[0] * (1 + ROUNDING)))
        faster = optimum(plan.space, Budget((*plan.budget.limits, limit)), objective)
        if faster is None or faster in archive:
            return
        arch = faster
        archive.add_generation([arch], score([arch]))
