"""The search of a tailoring run, and the candidates that go on from it."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from random import Random
from typing import cast

import torch

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.models.pretrained.latency import LatencyModel
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.pretrained.features import Cutter, SharedFeatures
from vitlab.proxies.pretrained.scorers import AgreementScorer, ProbeScorer
from vitlab.proxies.scorer import Scorer
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.search.archive import Archive
from vitlab.search.halving import diverse_first
from vitlab.search.module import SearchModule
from vitlab.search.strategies import Evolution, ParetoSearch, RandomSearch, Strategy, pareto_front
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.architecture import PretrainedArch
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.spaces.space import MutationRates
from vitlab.storage.steps import Steps
from vitlab.tasks.tailor.plan import wants_front
from vitlab.tasks.tailor.timing import Timer, cheapest
from vitlab.tasks.train.fitting import Fitting

_SHRINKING = (0.95, 0.8, 0.6)  # shares of the limit to aim at, in turn


def tailoring_scorer(space: PretrainedSpace, cutter: Cutter, config: Config, precision: str) -> Scorer:
    features = SharedFeatures(cutter, precision)
    if isinstance(definition := config.proxy.definition, FeatureProxy):
        largest = max(space.wholes, key=lambda whole: whole.geometry.img_size)
        images = (
            image for batch in cutter.batches(largest, cutter.sample, torch.device("cpu")) for image in batch
        )
        return ForwardScorer(
            definition,
            seed=config.seed,
            images=torch.stack([*islice(images, config.proxy.num_inputs)]),
            precision=config.proxy.precision,
        )
    if cutter.own_head:
        return AgreementScorer(features, max(space.wholes, key=lambda whole: whole.macs))
    return ProbeScorer(features, head_only=not config.tailor.epochs)


def search(
    space: PretrainedSpace, budget: Budget, scorer: Scorer, fitting: Fitting, steps: Steps, seconds: float
) -> SearchModule:
    config, settings = fitting.config, fitting.config.search
    rates = MutationRates(settings.shape_mutation, settings.block_mutation)
    breeding = settings.model_dump(include={"population", "parents", "mutations", "crossovers"})
    breeding["rates"] = rates
    strategy: Strategy
    if settings.name == "random":
        strategy = RandomSearch(space, budget, population=settings.population)
    elif not wants_front(config):
        strategy = Evolution(space, budget, **breeding)
    else:
        strategy = ParetoSearch(space, budget, count_macs, **breeding)
    module = SearchModule(
        strategy,
        scorer,
        settings.evaluations,
        seed=config.seed,
        seconds=seconds,
        checkpoint=steps.path("search.json"),
    )
    bar = ProgressBar("Searching", "candidate")
    make_trainer(fitting.job, fitting.devices, [bar], max_epochs=1, trains=False).fit(module)
    if not any(math.isfinite(trial.score) for trial in module.archive.trials):
        raise VitlabError(f"no candidate has a finite score by {scorer}")
    return module


def along_front(archive: Archive, count: int) -> list[PretrainedArch]:
    """Return up to `count` points of the front, evenly apart in log cost, the costliest first."""
    front = [cast(PretrainedArch, trial.arch) for trial in pareto_front(archive, count_macs)]
    high, low = math.log(front[-1].macs), math.log(front[0].macs)
    wanted = (high - (high - low) * place / max(1, count - 1) for place in range(count))
    return list(
        dict.fromkeys(min(front, key=lambda arch: abs(math.log(arch.macs) - cost)) for cost in wanted)
    )


def by_score(archive: Archive) -> list[PretrainedArch]:
    trials = archive.best(len(archive))
    return [cast(PretrainedArch, trial.arch) for trial in trials if math.isfinite(trial.score)]


def _kind(arch: PretrainedArch) -> tuple[object, ...]:
    return arch.backbone, arch.geometry.img_size, bool(arch.merge), arch.is_narrowed, arch.pooling


def shortlist(
    ranked: Sequence[PretrainedArch],
    count: int,
    has_trials: bool,
    fits: Callable[[PretrainedArch], bool] = lambda _: True,
) -> list[PretrainedArch]:
    """Return the first that fit. Trials get unlike kinds, as the probe undervalues what tuning repairs."""
    return [*islice(diverse_first(ranked, _kind, fits) if has_trials else filter(fits, ranked), count)]


def timed_shortlist(
    ranked: Sequence[PretrainedArch],
    count: int,
    space: PretrainedSpace,
    stated: Budget,
    timer: Timer,
    timings: dict[PretrainedArch, float],
    limit: float,
    margin: float,
    has_trials: bool,
) -> list[PretrainedArch]:
    """Return a shortlist of those that measure within `margin` times `limit`. `timings` gains each one tried.

    If the best does not, it is shrunk until it does: the others that fit are often far behind it. That
    network has no score, so it leads only where trials follow or nothing else fits. The smallest member is
    the last resort.
    """
    safe, most_timings = margin * limit, len(timings) + 2 * count

    def fits(arch: PretrainedArch) -> bool:
        if arch not in timings and len(timings) < most_timings and LatencyModel(timings)(arch) <= safe:
            timings[arch] = timer.of_arch(arch)
        return timings.get(arch, math.inf) <= safe

    kept = shortlist(ranked, count, has_trials, fits)
    shrinks = not kept or (has_trials and ranked[0] not in kept)
    for share in _SHRINKING if shrinks else ():
        budget = Budget((*stated.limits, Limit("latency_ms", LatencyModel(timings), most=share * safe)))  # type: ignore[arg-type]
        if shrunk := space.at_every_cost().repairer(budget).repair(ranked[0], Random(0)):
            timings[shrunk] = timings.get(shrunk) or timer.of_arch(shrunk)
            if timings[shrunk] <= safe:
                return [*dict.fromkeys([shrunk, *kept])][:count]
    if not kept and not stated.admits(cheapest(space)):
        raise VitlabError(f"no architecture with {stated} measures within max_latency_ms={limit:g}")
    return kept or [cheapest(space)]
