"""What a proxy costs. Nothing here reads the cache, so use an idle machine."""

from functools import cache
from random import Random

from experiments.bench.timing import timings
from experiments.paper_tables.protocol import Protocol, Proxy, Setting, accuracies
from experiments.paper_tables.scoring import baseline_scorer, forward_scorer
from vitlab.proxies.baselines.catalogue import Size
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.engine import in_path_order
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.scorer import Scorer

# The feature proxies share sublayers between architectures, so their cost shows only over many.
FEATURE_ROWS, BASELINE_ROWS, NEIGHBOURS = 100, 2, 10


@cache
def seconds_each(protocol: Protocol, setting: Setting, proxy: Proxy) -> float:
    """For one architecture: the mean over a seeded sample, once the weights are drawn."""
    scorer: Scorer
    if isinstance(proxy, FeatureProxy):
        scorer, count = forward_scorer(protocol, setting, [proxy], None), FEATURE_ROWS
    elif isinstance(proxy.definition, Size):
        scorer, count = ClosedFormScorer(proxy.definition), FEATURE_ROWS
    else:
        scorer, count = baseline_scorer(protocol, setting, proxy, None), BASELINE_ROWS
    rows = list(accuracies(setting.benchmark))
    first, *archs = Random(0).sample(rows, count + 1)
    if isinstance(scorer, BaselineScorer) and scorer.is_tally:  # it shares sublayers between neighbours
        first, *archs = in_path_order(rows)[len(rows) // 2 :][: (count := NEIGHBOURS) + 1]
    scorer.prepare([first, *archs])
    # Over a whole table, a baseline has met nearly every weight matrix before, and knows its norm.
    scorer(archs if count == BASELINE_ROWS else [first], protocol.device)
    return timings(lambda: scorer(archs, protocol.device), 1)[0] / count
