"""Refuses a key that a ranking or search task would ignore, given its other settings."""

from collections.abc import Callable, Iterator

from vitlab.config.ranking import ProxyConfig
from vitlab.config.schema import Config
from vitlab.config.validation import parse_config
from vitlab.errors import VitlabError
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.probe import RidgeProbe
from vitlab.runtime.job import Job, JobSpec
from vitlab.tasks.search.plan import search_fitness

Unread = Iterator[tuple[str, str]]  # a key, and why it is not read
_WEIGHTS = ("checkpoint", "supernet.checkpoint")
_BREEDING = ("parents", "mutations", "crossovers", "shape_mutation", "block_mutation")
_UNREAD_BY_STRATEGY = {
    "evolution": ("batch", "pool", "cost"),
    "pareto": ("batch", "pool"),
    "random": (*_BREEDING, "batch", "pool", "cost"),
    "exact": (*_BREEDING, "batch", "pool", "cost", "population", "evaluations"),
    "guided": (*_BREEDING, "cost", "population"),
}


def refuse_unread_settings(config: Config, job: Job, unread: Callable[[Config], Unread]) -> None:
    """Refuse a key that the user set and that the run would ignore.

    In a sweep a key may be meant for other jobs, so it is refused only if none of them reads it.
    """
    stated = _stated_keys(job.spec)
    for key, reason in unread(config):
        if key in stated:
            others = map(parse_config, job.spec.sweep_configs)
            if all(key in dict(unread(other)) for other in others):
                raise VitlabError(f"{key} would be ignored: {reason}")


def _stated_keys(spec: JobSpec) -> set[str]:
    """Return the keys that the user stated, and those that name an input, wherever they were set.

    A file's key does not count where the command line chooses its group, so that one file serves any choice.
    """
    written = {key for key in spec.written_keys if key.partition(".")[0] not in spec.typed_keys}
    values = spec.config
    inputs = {
        "arch": values.get("arch") is not None,
        "checkpoint": values.get("checkpoint") is not None,
        "supernet.checkpoint": values["supernet"].get("checkpoint") is not None,
        "dataset": values["dataset"].get("name") != "gaussian",
        "benchmark": values["benchmark"]["name"] != "none" and "benchmark" in spec.typed_keys,
    }
    return ((spec.typed_keys | written) - inputs.keys()) | {key for key, is_set in inputs.items() if is_set}


def unread_by_candidates(config: Config) -> Unread:
    if config.arch is not None:
        yield from _because("arch takes the place of the benchmark", *_benchmark_keys(config))


def unread_by_ranking(config: Config) -> Unread:
    yield from unread_by_candidates(config)
    yield from _unread_by_proxy(config.proxy)


def unread_by_tailoring(config: Config) -> Unread:
    keys = _keys("search", *_UNREAD_BY_STRATEGY[config.search.name])
    yield from _because(f"search={config.search.name} does not use it", *keys)
    yield from (pair for pair in _unread_by_proxy(config.proxy) if pair[0] != "proxy.images")
    yield "supernet.checkpoint", "list a checkpoint in supernet.backbones"
    yield from _because(
        "tailoring chooses the inputs itself", *_keys("proxy", "noise", "sample_index", "batch_size")
    )
    search, teaching = config.search, _keys("tailor", "distill", "distill_weight")
    if search.name == "pareto" or not (search.max_flops or search.max_params or search.max_latency_ms):
        yield from _because("the points of a front are tuned without a teacher", *teaching)
    if config.tailor.runtime == "torch":
        yield "tailor.int8", "it is for tailor.runtime=onnx"
    if not config.tailor.epochs:
        tuning = _keys(
            "recipe", "lr", "weight_decay", "batch_size", "device_batch_size", "flip", "drop_path", "keep"
        )
        yield from _because(
            "nothing is fine-tuned with tailor.epochs=0", *teaching, *tuning, "tailor.layer_decay"
        )


def unread_by_export(config: Config) -> Unread:
    export = config.export
    if export.format != "vitlab":
        yield "export.onnx", "it is for export.format=vitlab"
    if export.format not in ("onnx", "torch.export") and not (export.format == "vitlab" and export.onnx):
        yield "export.pixels", "it is for ONNX and export.format=torch.export"


def unread_by_leaderboard(config: Config) -> Unread:
    if all("dataset" in dict(_unread_by_proxy(own)) for own in config.leaderboard.entrants.values()):
        yield "dataset", "no entry of leaderboard.proxies reads images"


def unread_by_collapse(config: Config) -> Unread:
    keys = _keys("proxy", "axis", "u", "estimator", "engine", "batch_size", "precision")
    return _because("collapse draws the spectra of both axes, and computes no score", *keys)


def _unread_by_proxy(proxy: ProxyConfig) -> Unread:
    definition = proxy.definition
    if proxy.function is None:
        yield from _because("it describes a proxy.function", *_keys("proxy", "inputs", "combine"))
    if not isinstance(definition, FeatureProxy):
        keys = _keys("proxy", "features", "axis", "u", "estimator")
        yield from _because(f"it is for proxy=entropy and proxy=min_eigen, not proxy={proxy.name}", *keys)
    elif definition.measure != "entropy":
        yield "proxy.estimator", "it is for proxy=entropy"
    if proxy.custom is None and (not isinstance(definition, FeatureProxy) or proxy.engine == "closed_form"):
        yield "proxy.precision", "it is for the forward pass of proxy=entropy and proxy=min_eigen"
    image_keys = ("dataset", *_keys("proxy", "num_inputs", "noise"))
    if not isinstance(definition, RidgeProbe):
        yield "proxy.images", "it is for proxy=probe"
    if isinstance(definition, RidgeProbe):
        keys = [*_WEIGHTS, *_keys("proxy", "num_inputs", "noise", "sample_index", "batch_size")]
        yield from _because("the probe reads proxy.images images, with the backbones' own weights", *keys)
    elif isinstance(definition, Baseline):
        if proxy.function is None and definition.inputs == "ones":
            yield "proxy.batch_size", f"{definition.title} does not split its images into batches"
        if definition.inputs in ("ones", "gaussian"):
            unread = image_keys if definition.inputs == "ones" else ("dataset",)
            yield from _because(f"{definition.title} defines its own input ({definition.inputs})", *unread)
    elif not isinstance(definition, FeatureProxy) or proxy.engine == "closed_form":
        name = "the closed form" if isinstance(definition, FeatureProxy) else f"proxy={proxy.name}"
        keys = [*image_keys, *_WEIGHTS, *_keys("proxy", "sample_index", "batch_size")]
        yield from _because(f"{name} runs no network, so it reads neither weights nor images", *keys)


def unread_by_search(config: Config) -> Unread:
    search, fitness = config.search, search_fitness(config)
    keys = _keys("search", *_UNREAD_BY_STRATEGY[search.name])
    yield from _because(f"search={search.name} does not use it", *keys)
    if not search.needs_latency:
        keys = _keys("search", "latency_batch_size", "latency_threads")
        yield from _because("nothing is timed without search.max_latency_ms or search.cost=latency_ms", *keys)
    if fitness != "sheet":
        yield "arch", "only a search by hand (search.sheet) takes a list; +experiment=proxy_tiny ranks one"
    if fitness != "table":
        keys = [key for key in _benchmark_keys(config) if (fitness, key) != ("sheet", "benchmark.target")]
        yield from _because("only search=guided with search.fitness=table reads a benchmark", *keys)
    if fitness == "proxy":
        yield from _unread_by_proxy(config.proxy)
        return
    keys = [*_proxy_keys(), *(() if fitness == "accuracy" else ("dataset", *_WEIGHTS))]
    if search.needs_latency:
        keys.remove("proxy.cache")  # it also governs the cache of latencies
    yield from _because(f"this search's fitness is {fitness}, not a proxy", *keys)


def unread_by_predict(config: Config) -> Unread:
    if config.predict.use_proxy:
        yield from _unread_by_proxy(config.proxy)
    else:
        keys = (*_proxy_keys(), "dataset", *_WEIGHTS)
        yield from _because("the predictor runs a proxy only with predict.use_proxy=true", *keys)
    if not config.predict.sample:
        keys = ("predict.min_params", "predict.max_params")
        yield from _because("it bounds predict.sample, which is not set", *keys)


def _proxy_keys() -> list[str]:
    return ["proxy", *_keys("proxy", *ProxyConfig.model_fields)]


def _benchmark_keys(config: Config) -> list[str]:
    values = config.benchmark.model_dump(exclude_none=True)
    return ["benchmark", *_keys("benchmark", *values)]


def _keys(group: str, *names: str) -> list[str]:
    return [f"{group}.{name}" for name in names]


def _because(reason: str, *keys: str) -> Unread:
    return ((key, reason) for key in keys)
