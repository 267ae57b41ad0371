"""Why a correlation differs from the paper's. docs/reproduction.md gives the evidence for each cause."""

import math
from typing import NamedTuple

from experiments.paper_tables.catalogue import Line
from experiments.paper_tables.protocol import PUBLISHED_BATCH, Rival
from vitlab.proxies.feature_proxy import FeatureProxy

TOLERANCE = 0.05
PAPER_ROWS = 1000
# These account for the gap by the closed form or by a measurement. Any other cause is a suspicion.
SHOWN = ("not from Algorithm 1", "tied shapes", "other rows", "the other variant agrees")
_LINEAR = {"ep", "q", "k", "v", "qkv", "v_attn", "mhsa_out", "m1", "m2"}


class Finding(NamedTuple):
    spearman: float | None
    rows: int
    batch: int = 1
    other_variant: float | None = None  # its ρ, where a baseline has two


def cause(line: Line, ours: Finding) -> str:
    printed = line.printed.get("spearman")
    if printed is None or (ours.spearman is not None and abs(ours.spearman - printed) <= TOLERANCE):
        return ""
    if isinstance(line.proxy, FeatureProxy):
        causes = _of_features(line.proxy, line) | {"other rows": _is_by_chance(line, ours, printed)}
    else:
        causes = {"other rows": _is_by_chance(line, ours, printed)} | _of_baseline(line.proxy, ours, printed)
    found = [name for name, holds in causes.items() if holds]
    if shown := [name for name in found if name in SHOWN]:
        return f"differs: {shown[0]}"
    return f"differs: perhaps {found[0]}" if found else "differs: cause unknown"


def _of_features(proxy: FeatureProxy, line: Line) -> dict[str, bool]:
    names, is_eigen = set(proxy.feature_names), proxy.measure == "min_eigen"
    return {
        "not from Algorithm 1": not names <= _LINEAR,
        "tied shapes": names == {"ep"} or (not is_eigen and names in ({"m2"}, {"mhsa_out"})),
        "input": is_eigen and proxy.u > 1,
        "one head": is_eigen and proxy.axis == "embedding" and names <= {"q", "k", "v"},
        "width of V'": proxy.axis == "embedding" and names == {"v_attn"},
        "the paper's outlier": proxy == FeatureProxy(features="qkv+mhsa_out+m1+m2", axis="embedding"),
        "weight of width": line.target == "gaussian_noise",
    }


def _of_baseline(rival: Rival, ours: Finding, printed: float) -> dict[str, bool]:
    both = [value for value in (ours.spearman, ours.other_variant) if value is not None]
    return {
        "the other variant agrees": any(abs(value - printed) <= TOLERANCE for value in both),
        "a third variant": len(both) == 2 and min(both) < printed < max(both),
        "approximation": rival.name == "dss_plus",
        "batch": 1 < ours.batch < PUBLISHED_BATCH,
    }


def _is_by_chance(line: Line, ours: Finding, printed: float) -> bool:
    """Whether two samples of rows could differ by this much, at 95%: Fisher's z, with Fieller's variance."""
    is_sample = line.setting.benchmark.startswith("ood_") and (ours.rows < PAPER_ROWS or line.is_resampled)
    if not is_sample or ours.spearman is None or abs(ours.spearman) == 1 or ours.rows <= 3:
        return False
    draws = 2 if line.is_resampled else 1  # a resample of a sample
    variance = draws * 1.06 / (ours.rows - 3) + 1.06 / (PAPER_ROWS - 3)
    return abs(math.atanh(ours.spearman) - math.atanh(printed)) <= 1.96 * math.sqrt(variance)
