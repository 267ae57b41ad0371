"""The search of a tailoring run."""

import math
from itertools import islice

import torch

from vitlab.config.schema import Config
from vitlab.errors import VitlabError
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer
from vitlab.proxies.pretrained.features import Cutter, SharedFeatures
from vitlab.proxies.pretrained.scorers import AgreementScorer, ProbeScorer
from vitlab.proxies.scorer import Scorer
from vitlab.runtime.trainer import ProgressBar, make_trainer
from vitlab.search.module import SearchModule
from vitlab.search.strategies import Evolution, ParetoSearch, RandomSearch, Strategy
from vitlab.spaces.budget import Budget
from vitlab.spaces.costs import count_macs
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.spaces.space import MutationRates
from vitlab.storage.steps import Steps
from vitlab.tasks.tailor.plan import wants_front
from vitlab.tasks.train.fitting import Fitting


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
