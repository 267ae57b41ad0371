"""Whether bfloat16 leaves rankings alone. Nothing here is timed."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from experiments.bench.timing import Figure
from vitlab.benchmarks.suite import PUBLISHED_TASKS
from vitlab.errors import UnavailableError
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.precision import FULL, MIXED, STEADY_FEATURES, keeps_its_ranking
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch

LEAST_AGREEMENT, MOST_SHIFT = 0.999, 0.002
STEADY = [FeatureProxy(), FeatureProxy(u=8), *(FeatureProxy(features=own) for own in sorted(STEADY_FEATURES))]
OTHERS = [
    FeatureProxy("min_eigen", u=8),
    FeatureProxy(features="ln_ep_out"),
    FeatureProxy(estimator="histogram"),
]
# A task, the step between the rows that are scored, and the proxies.
CASES = [
    *((task, 1, STEADY) for task in ("tiny", "small_range", "base_range", "autoformer_c100")),
    ("tiny", 10, OTHERS),
]


def scores(archs: Sequence[Architecture], proxies: Sequence[FeatureProxy], precision: str) -> np.ndarray:
    """Return [proxies, archs], from one pass."""
    with tempfile.TemporaryDirectory() as cache:
        ForwardScorer(proxies[0], companions=proxies, cache_dir=Path(cache), precision=precision)(archs)
        columns = []
        for proxy in proxies:
            scorer = ForwardScorer(proxy, cache_dir=Path(cache), precision=precision)
            scorer.prepare(archs)
            columns.append(list(map(scorer.cached(archs).get, archs)))
    return np.array(columns)


def figures() -> Iterator[Figure]:
    for task, step, proxies in CASES:
        try:
            rows, accuracies = zip(*list(PUBLISHED_TASKS[task].accuracies().items())[::step], strict=True)
        except UnavailableError as error:
            yield Figure(str(error), "")
            continue
        # As in the paper, ViT-Bench's rows are scored as AutoFormer's networks.
        archs = [AutoFormerArch(row.embed_dim, row.num_heads, row.mlp_ratio) for row in rows]
        both = (scores(archs, proxies, precision) for precision in (FULL, MIXED))
        for proxy, exact, mixed in zip(proxies, *both, strict=True):
            agreement, change = spearmanr(exact, mixed)[0], np.abs(mixed / exact - 1).max()
            before, after = (spearmanr(own, accuracies)[0] for own in (exact, mixed))
            is_alike = agreement >= LEAST_AGREEMENT and abs(after - before) <= MOST_SHIFT
            yield Figure(
                f"{task}, {len(archs):,} rows: {proxy}",
                f"ρ with accuracy {before:.4f}, then {after:.4f}",
                f"ρ with float32 {agreement:.5f}; scores within {change:.1e}",
                f"ranks alike: {'met' if is_alike else 'MISSED'}" if keeps_its_ranking(proxy) else "",
            )
