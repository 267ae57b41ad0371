"""Chooses the ranker of a search, or of a ranking without a table, where the user names none.

docs/rankers-evidence.md has the audit that these choices rest on.
"""

from collections.abc import Sequence

from vitlab.benchmarks.published import FACTS
from vitlab.benchmarks.space_files import bundled_name, bundled_spaces
from vitlab.config.ranking import ProxyConfig
from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.space import Space

_NEUTRAL_KEYS = {"proxy.auto", "proxy.cache"}  # they say nothing about which ranker is wanted

Choice = tuple[str | None, str]  # a proxy's name, or None for the configured proxy; and the reason
_RECOMMENDED: Choice = "recommended", "on this space's published tables it does not lose to parameter count"
_PARAMS: Choice = (
    "params",
    "outside the published spaces the only evidence is the micro table, "
    "where the paper's proxy and the recommended score both lose to it",
)


def with_search_ranker(config: Config, space: Space, job: Job) -> Config:
    """Return a copy of `config` whose proxy is the one that a search of `space` uses."""
    search = config.search
    name = bundled_name(space)
    has_other_limit = search.max_flops is not None or search.max_latency_ms is not None
    choice = _PARAMS
    if [name, search.min_params, search.max_params] in FACTS["paper_searches"] and not has_other_limit:
        choice = None, "this is the paper's space and range, and that is the paper's proxy"
    elif name in FACTS["recommended_spaces"] and search.name == "exact":
        choice = "params", "search=exact needs a sum over blocks, and the others lose to it on some tables"
    elif name in FACTS["recommended_spaces"]:
        choice = _RECOMMENDED
    chosen = _with_ranker(config, choice, job)
    if search.name == "pareto" and chosen.proxy.name == search.cost:
        raise VitlabError(
            f"search=pareto: the ranker and search.cost are both {search.cost}, so every candidate would be "
            "on the front; name another ranker with proxy=, or another search.cost"
        )
    return chosen


def with_list_ranker(config: Config, archs: Sequence[Architecture], job: Job) -> Config:
    """Return a copy of `config` whose proxy is the one that ranks `archs`."""
    spaces = [bundled_spaces()[name] for name in FACTS["recommended_spaces"]]
    choice = _PARAMS
    if config.arch is None and config.benchmark.name != "none":
        choice = None, "the paper's proxy is the default with a benchmark, whose accuracies test it"
    elif len(archs) == 1:
        choice = None, "one architecture has no rank, so it gets the paper's score"
    elif any(all(arch in space for arch in archs) for space in spaces):
        choice = _RECOMMENDED
    return _with_ranker(config, choice, job)


def _with_ranker(config: Config, default: Choice, job: Job) -> Config:
    name, reason = default
    if _is_users_choice(config.proxy, job):
        name, reason = None, "this run's config names it"
    elif name and (config.supernet_weights or config.dataset.name != "gaussian"):
        name, reason = None, "the config names images or weights, which only a forward pass reads"
    proxy = ProxyConfig.model_validate({"name": name, "cache": config.proxy.cache}) if name else config.proxy
    job.record_input("ranker", proxy.name)  # so that a continued run cannot mix the scores of two
    job.note(f"Ranker: proxy={proxy.name} ({proxy.definition}), because {reason}.")
    return config.model_copy(update={"proxy": proxy})


def _is_users_choice(proxy: ProxyConfig, job: Job) -> bool:
    stated = {*job.spec.stated_keys, *job.spec.file_keys}
    return not proxy.auto or any(key.startswith("proxy.") for key in stated - _NEUTRAL_KEYS)
