"""The scorer that the `proxy` config describes."""

from vitlab.config.ranking import ProxyConfig
from vitlab.config.schema import Config
from vitlab.proxies.baselines.catalogue import Size
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.fingerprint import family_sha256, is_users
from vitlab.proxies.probe import RidgeProbe
from vitlab.proxies.recommended import Recommended, RecommendedScorer
from vitlab.proxies.scorer import Scorer
from vitlab.runtime.importing import import_large
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Geometry
from vitlab.spaces.registry import families


def make_scorer(
    config: Config, geometry: Geometry, job: Job, *, cached: bool = True, prefix_bytes: int = 0
) -> Scorer:
    _record_own_families(job)
    definition = config.proxy.definition
    if isinstance(definition, Recommended):
        return RecommendedScorer(definition)
    if isinstance(definition, RidgeProbe):
        return import_large("vitlab.tasks.tailor.probing").probe_scorer(config, job)
    if isinstance(definition, Size | FeatureProxy) and reads_shapes_only(config.proxy):
        return ClosedFormScorer(definition)
    with_networks = import_large("vitlab.tasks.inputs.network_scorers")
    return with_networks.network_scorer(config, geometry, job, cached, prefix_bytes)


def reads_shapes_only(proxy: ProxyConfig) -> bool:
    """Return whether `proxy` builds no network, and so needs no torch."""
    is_closed_form = isinstance(proxy.definition, FeatureProxy) and proxy.engine == "closed_form"
    return is_closed_form or isinstance(proxy.definition, Recommended | Size)


def _record_own_families(job: Job) -> None:
    """Record the code of users' families, so that a continued run cannot mix the scores of two versions."""
    for family in filter(is_users, families().values()):
        job.record_input(f"family {family.name}", family_sha256(family))
