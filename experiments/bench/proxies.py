"""Every proxy's cost for one architecture of the Tiny table."""

from collections.abc import Iterator

from experiments.bench.timing import Figure, typical_seconds
from experiments.paper_tables.costs import seconds_each
from experiments.paper_tables.protocol import ONE_PASS, Protocol, Rival, Setting, accuracies
from vitlab.errors import UnavailableError
from vitlab.proxies.baselines.catalogue import BASELINES
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.recommended import RecommendedScorer

FEATURE_PROXIES = (
    FeatureProxy(),
    FeatureProxy(axis="embedding"),
    FeatureProxy("min_eigen", u=8),
    FeatureProxy("min_eigen", axis="embedding", u=8),
)


def figures() -> Iterator[Figure]:
    protocol, tiny = Protocol(images="shapes"), Setting("ood_tiny")
    try:
        default = seconds_each(protocol, tiny, FeatureProxy())
    except UnavailableError as error:
        yield Figure(str(error), "")
        return
    names = {proxy: str(proxy) for proxy in FEATURE_PROXIES}
    for name in BASELINES:
        rival = Rival(name, "intended" if name in ONE_PASS else None)
        batch = protocol.batch(rival)
        names[rival] = f"{name}, batch of {batch}" if batch > 1 else name
    costs = {name: seconds_each(protocol, tiny, proxy) for proxy, name in names.items()}
    archs = list(accuracies(tiny.benchmark))
    costs["recommended"] = typical_seconds(lambda: RecommendedScorer()(archs), 3) / len(archs)
    for name, seconds in costs.items():
        yield Figure(name, f"{seconds * 1000:,.3f} ms", f"{seconds / default:.3g} × the default")
