"""Why a correlation differs from the paper's. docs/reproduction.md gives the evidence for each cause."""

from experiments.paper_tables.catalogue import Line
from vitlab.proxies.feature_proxy import FeatureProxy

TOLERANCE = 0.05
_LINEAR = {"ep", "q", "k", "v", "qkv", "v_attn", "mhsa_out", "m1", "m2"}


def cause(line: Line, ours: float | None) -> str:
    printed = line.printed.get("spearman")
    if printed is None or (ours is not None and abs(ours - printed) <= TOLERANCE):
        return ""
    found = _of_features(line.proxy, line) if isinstance(line.proxy, FeatureProxy) else _of_baseline(line)
    return f"differs: {found or 'cause unknown'}"


def _of_features(proxy: FeatureProxy, line: Line) -> str | None:
    names, is_eigen = set(proxy.feature_names), proxy.measure == "min_eigen"
    causes = {
        "not from Algorithm 1": not names <= _LINEAR,
        "tied shapes": names == {"ep"} or (not is_eigen and names in ({"m2"}, {"mhsa_out"})),
        "input": is_eigen and proxy.u > 1,
        "one head": is_eigen and proxy.axis == "embedding" and names <= {"q", "k", "v"},
        "width of V'": proxy.axis == "embedding" and names == {"v_attn"},
        "the paper's outlier": proxy == FeatureProxy(features="qkv+mhsa_out+m1+m2", axis="embedding"),
        "other rows": _has_other_rows(line),
    }
    return next((name for name, holds in causes.items() if holds), None)


def _of_baseline(line: Line) -> str | None:
    return "other rows" if _has_other_rows(line) else None


def _has_other_rows(line: Line) -> bool:
    is_subset = line.setting.benchmark in ("ood_small", "ood_base")
    return is_subset or line.is_resampled or line.target == "gaussian_noise"
