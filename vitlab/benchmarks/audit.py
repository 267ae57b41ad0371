"""Whether a score ranks accuracies better than plain size does, and what is left of it at a fixed size."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from vitlab.benchmarks.bootstrap import percentile_interval, resampled_spearman
from vitlab.benchmarks.correlation import FEWEST_ROWS, correlate
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_flops, count_params

TOP_SHARE = 0.1
RIVALS = ("params", "flops", "depth")


class Standing(NamedTuple):
    """The audit's figures for one way to rank. None means undefined."""

    spearman: float | None
    spearman_low: float | None
    spearman_high: float | None
    kendall: float | None
    lead: float | None  # the score's ρ minus this one's, with its paired interval
    lead_low: float | None
    lead_high: float | None
    partial: float | None  # ρ with the parameter count held fixed
    within: float | None  # the mean ρ within the groups, weighted by their rows
    top_precision: float | None  # the share of its top tenth that is in the top tenth by accuracy
    regret: float | None  # accuracy points between the best row and its top pick


class Group(NamedTuple):
    """The rows of one width and depth."""

    width: int | None  # of the last stage, if the family states its `widths`
    depth: int
    rows: int
    spearman: Mapping[str, float | None]


class Audit(NamedTuple):
    rows: int
    standings: Mapping[str, Standing]  # of `score` and of each rival
    groups: Sequence[Group]


def audit(
    archs: Sequence[Architecture], scores: Sequence[float], accuracies: Sequence[float], seed: int = 0
) -> Audit:
    """Compare the scores with plain sizes as rankers, over the rows whose score is finite."""
    kept = sorted((i for i, score in enumerate(scores) if math.isfinite(score)), key=lambda i: archs[i].text)
    archs, truth = [archs[i] for i in kept], np.array([accuracies[i] for i in kept], dtype=float)
    columns = {
        "score": np.array([scores[i] for i in kept], dtype=float),
        "params": np.array([count_params(arch) for arch in archs], dtype=float),
        "flops": np.array([count_flops(arch) for arch in archs], dtype=float),
        "depth": np.array([arch.depth for arch in archs], dtype=float),
    }
    groups, own = _groups(archs, columns, truth), correlate(columns["score"], truth).spearman
    resampled = dict(zip(columns, resampled_spearman(list(columns.values()), truth, seed), strict=True))

    def standing(name: str) -> Standing:
        column, size = columns[name], columns["params"]
        rho, tau = correlate(column, truth)
        lead = None, None, None
        if name != "score" and rho is not None and own is not None:
            lead = own - rho, *percentile_interval(resampled["score"] - resampled[name])  # type: ignore[assignment]
        return Standing(
            rho,
            *percentile_interval(resampled[name]),
            tau,
            *lead,
            partial_spearman(column, truth, size),
            _mean_within(groups, name),
            *_top_picks(truth[np.lexsort((size, -column))]),
        )

    return Audit(len(archs), {name: standing(name) for name in columns}, groups)


def partial_spearman(x: np.ndarray, y: np.ndarray, fixed: np.ndarray) -> float | None:
    """Return the rank correlation of `x` and `y`, controlled for `fixed`."""
    if len(x) <= FEWEST_ROWS:
        return None
    a, b, c = (stats.rankdata(column) - (len(x) + 1) / 2 for column in (x, y, fixed))
    if c.any():
        a, b = (ranks - c * (ranks @ c) / (c @ c) for ranks in (a, b))
    if np.allclose(a, 0) or np.allclose(b, 0):
        return None
    return float(a @ b / math.sqrt((a @ a) * (b @ b)))


def _groups(
    archs: Sequence[Architecture], columns: Mapping[str, np.ndarray], truth: np.ndarray
) -> list[Group]:
    members = defaultdict(list)
    for row, arch in enumerate(archs):
        members[getattr(arch, "widths", [None])[-1], arch.depth].append(row)
    return [
        Group(
            *cell, len(rows), {name: correlate(c[rows], truth[rows]).spearman for name, c in columns.items()}
        )
        for cell, rows in sorted(members.items())
    ]


def _mean_within(groups: Sequence[Group], name: str) -> float | None:
    defined = [(rho, group.rows) for group in groups if (rho := group.spearman[name]) is not None]
    return sum(rho * rows for rho, rows in defined) / sum(rows for _, rows in defined) if defined else None


def _top_picks(ranked: np.ndarray) -> tuple[float | None, float | None]:
    """Return precision and regret, from accuracies in ranked order. Ties for the top tenth count as in."""
    if not len(ranked):
        return None, None
    count = max(1, round(TOP_SHARE * len(ranked)))
    return float((ranked[:count] >= np.sort(ranked)[-count]).mean()), float(ranked.max() - ranked[0])
