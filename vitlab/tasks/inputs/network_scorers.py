"""The scorers that pass images through networks: the feature proxies and the baselines."""

from functools import partial
from typing import Any

from vitlab.config.instantiation import instantiate
from vitlab.config.schema import Config
from vitlab.config.validation import parse_config
from vitlab.data.probe import draw_images
from vitlab.models.checksums import tensors_sha256
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.baselines.inputs import baseline_inputs
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.scorer import Scorer
from vitlab.runtime.job import Job
from vitlab.spaces.architecture import Geometry
from vitlab.storage.locations import cache_dir
from vitlab.tasks.inputs.model import load_supernet

_STATISTIC_KEYS = {"name", "features", "axis", "u", "estimator"}


def network_scorer(config: Config, geometry: Geometry, job: Job, cached: bool, prefix_bytes: int) -> Scorer:
    # Given both keys, scoring reads its own.
    proxy, checkpoint = config.proxy, config.supernet.checkpoint or config.checkpoint
    definition = proxy.definition
    assert isinstance(definition, Baseline | FeatureProxy)
    first = 0 if proxy.sample_index == "random" else proxy.sample_index
    draw = partial(baseline_inputs, definition) if isinstance(definition, Baseline) else draw_images
    probe = draw(
        config.dataset,
        count=first + proxy.num_inputs,
        size=geometry.img_size,
        seed=config.seed,
        noise=proxy.noise,
    )
    images = probe.images[first:].clone()
    job.note(*probe.notes)
    job.record_input("images", tensors_sha256([images]))
    supernet = load_supernet(checkpoint, config, job)[0] if checkpoint else None
    # Without the shared cache, the run's own folder still lets it continue after a kill.
    folder = cache_dir() / "scores" if proxy.cache else job.path / "progress"
    common: dict[str, Any] = {"seed": config.seed, "supernet": supernet, "batch_size": proxy.batch_size}
    common["cache_dir"] = folder if cached else None
    if isinstance(definition, Baseline):
        make = partial(instantiate, "proxy", proxy.custom, object, **proxy.offered) if proxy.custom else None
        scorer = BaselineScorer(definition, images, probe.labels, make_function=make, **common)
        if proxy.function:
            name = f"function {proxy.function}" if config.task.name == "leaderboard" else "function"
            job.record_input(f"{name} with its imports", scorer.sources.sha256)
            for module, path in scorer.sources.files.items():
                is_own = module == proxy.function.rpartition(".")[0]
                job.record_input(name if is_own else f"module {module}", path)
        return scorer
    return ForwardScorer(
        definition,
        images=images,
        pick_per_module=proxy.sample_index == "random",
        companions=_companions(config, job) if proxy.cache else (),
        prefix_bytes=prefix_bytes,
        precision=proxy.precision,
        **common,
    )


def _forward_pass(config: Config) -> dict[str, Any]:
    """Return the part of a config that decides which forward pass runs."""
    return config.model_dump(
        exclude={"logger": True, "trainer": True, "benchmark": {"target"}, "proxy": _STATISTIC_KEYS}
    )


def _companions(config: Config, job: Job) -> list[FeatureProxy]:
    """Return the proxies of the sweep's other jobs that this job's pass can serve."""
    others = map(parse_config, job.spec.sweep_configs if config.task.name == "proxy" else ())
    served = (other.proxy.definition for other in others if _forward_pass(other) == _forward_pass(config))
    return [proxy for proxy in dict.fromkeys(served) if isinstance(proxy, FeatureProxy)]
