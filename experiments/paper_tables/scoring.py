"""The scores behind the tables. They go through vitlab's cache, so a stopped run continues."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from experiments.paper_tables.protocol import ONE_PASS, Protocol, Proxy, Rival, Setting
from vitlab.data.probe import draw_images
from vitlab.errors import VitlabError
from vitlab.proxies.baselines.catalogue import Baseline, Size
from vitlab.proxies.baselines.combining import combined
from vitlab.proxies.baselines.inputs import baseline_inputs
from vitlab.proxies.baselines.scorer import BaselineScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.spaces.architecture import Architecture

Scores = dict[Architecture, float]
IMAGE_SIZE = 224
NOISE = 0.5  # the paper does not give its deviation
# The first image of the seeded draw that is read, and how many are drawn.
DRAWS = {"eleventh photograph": (10, 11), "random photographs": (0, 4)}
_SHARED_PASS = "vitlab.proxies.baselines.ones_pass.dss_and_autoprox_a"


def forward_scorer(
    protocol: Protocol, setting: Setting, proxies: Sequence[FeatureProxy], cache: Path | None
) -> ForwardScorer:
    source, (first, count) = protocol.source(setting, proxies[0]), DRAWS.get(setting.feed, (0, 1))
    assert source
    noise = NOISE if setting.feed == "noisy photograph" else 0.0
    return ForwardScorer(
        proxies[0],
        seed=setting.seed,
        images=draw_images(source, count=count, size=IMAGE_SIZE, seed=setting.seed, noise=noise).images[
            first:
        ],
        pick_per_module=setting.feed == "random photographs",
        companions=proxies[1:],
        cache_dir=cache,
    )


def baseline_scorer(
    protocol: Protocol, setting: Setting, rival: Rival, cache: Path | None, function: str | None = None
) -> BaselineScorer:
    definition, source = rival.definition, protocol.source(setting, rival)
    assert isinstance(definition, Baseline) and source
    probe = baseline_inputs(
        definition, source, count=protocol.batch(rival), size=IMAGE_SIZE, seed=setting.seed
    )
    definition = replace(definition, function=function or definition.function)
    return BaselineScorer(definition, probe.images, probe.labels, seed=setting.seed, cache_dir=cache)


def score_all(
    protocol: Protocol, wanted: Iterable[tuple[Setting, Proxy]], cache: Path
) -> dict[tuple[Setting, Proxy], Scores]:
    """One pass serves all the feature proxies of a setting. What the protocol leaves out has no scores."""
    found: dict[tuple[Setting, Proxy], Scores] = {}
    features, rivals = defaultdict(list), []
    for setting, proxy in dict.fromkeys(wanted):
        if not protocol.source(setting, proxy) or not protocol.rows(setting, proxy):
            found[setting, proxy] = {}
        elif isinstance(proxy, FeatureProxy):
            features[setting].append(proxy)
        else:
            rivals.append((setting, proxy))
    for setting, proxies in features.items():
        columns = _feature_scores(protocol, setting, proxies, cache)
        found |= {(setting, proxy): column for proxy, column in zip(proxies, columns, strict=True)}
    return found | {pair: _rival_scores(protocol, *pair, cache) for pair in rivals}


def _feature_scores(
    protocol: Protocol, setting: Setting, proxies: Sequence[FeatureProxy], cache: Path
) -> list[Scores]:
    scorer, archs = forward_scorer(protocol, setting, proxies, cache), protocol.rows(setting, proxies[0])
    scorer.prepare(archs)
    names = list({str(term) for proxy in proxies for term in proxy.statistics})
    done = scorer.cache.read(archs, protocol.device, names)
    chunks = scorer.chunks([arch for arch in archs if arch not in done], torch.device(protocol.device), 1)
    for chunk in _shown(chunks, setting, f"{len(proxies)} feature proxies, {setting.feed}"):
        scorer(chunk, protocol.device)
    rows = scorer.cache.read(archs, protocol.device, names)
    if any(arch not in rows for arch in archs):
        raise VitlabError(
            f"the tables need a cache that can be written, and {cache} cannot; set VITLAB_CACHE"
        )
    columns = (list(map(str, proxy.statistics)) for proxy in proxies)
    return [{arch: math.fsum(rows[arch][term] for term in terms) for arch in archs} for terms in columns]


def _rival_scores(protocol: Protocol, setting: Setting, rival: Rival, cache: Path) -> Scores:
    archs, definition = protocol.rows(setting, rival), rival.definition
    if isinstance(definition, Size):
        return {arch: definition.count(arch) for arch in archs}
    is_shared = rival.name in ONE_PASS
    scorer = baseline_scorer(protocol, setting, rival, cache, _SHARED_PASS if is_shared else None)
    scorer.prepare(archs)
    known = scorer.cached(archs, protocol.device)
    chunks = scorer.chunks([arch for arch in archs if arch not in known], torch.device(protocol.device), 1)
    for chunk in _shown(chunks, setting, str(definition)):
        known.update(zip(chunk, scorer.parts(chunk, protocol.device), strict=True))
    parts = [known[arch] for arch in archs]
    if is_shared:
        names = ("autoprox_a",) if rival.name == "autoprox_a" else ("diversity", "saliency")
        parts = [{name: own.get(name, math.nan) for name in names} for own in parts]
    return dict(zip(archs, combined(parts, definition.combine), strict=True))


def _shown(chunks: list[list[Architecture]], setting: Setting, what: str) -> Iterable[list[Architecture]]:
    return tqdm(chunks, f"{setting.benchmark}, seed {setting.seed}: {what}", disable=not chunks)
