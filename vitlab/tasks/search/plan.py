"""From the `search` config to a budget and a strategy."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from vitlab.config.schema import Config
from vitlab.config.search import SearchConfig
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import closed_form, has_closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.search.archive import Archive
from vitlab.search.optimum import optimum, span_within
from vitlab.search.strategies import (
    Evolution,
    ExactSearch,
    ParetoSearch,
    RandomSearch,
    Strategy,
    check_budget,
)
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.budget import Budget, Cost, Limit, optional_limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.counts import short_count
from vitlab.spaces.shapes import BlockSum, block_shapes, has_blocks
from vitlab.spaces.space import MutationRates, Space, UndecidedError
from vitlab.storage.places import located

if TYPE_CHECKING:
    from vitlab.search.guided import GuidedSearch

# The proxy beats parameter count on the published tables whose sizes span 1.3 times or less. On
# AutoFormer-Base (1.7 times), AutoFormer-Small (2.2 times) and PiT it loses.
WIDE_BUDGET = 1.5
PARETO_STARTS = 16
Costs = Mapping[str, Cost]
COUNTED: Costs = {"params": count_params, "flops": count_flops}


def search_fitness(config: Config) -> str:
    """Return `search.fitness`; for `auto`, the first source of measurements that the config names."""
    if config.search.fitness != "auto":
        return config.search.fitness
    named = {
        "sheet": config.search.sheet,
        "accuracy": config.supernet_weights,
        "table": config.benchmark.name != "none",
    }
    return next((name for name, is_named in named.items() if is_named), "proxy")


def configured_budget(search: SearchConfig, costs: Costs) -> Budget:
    limits: list[Limit] = []
    for name, cost in costs.items():
        least, most = getattr(search, f"min_{name}", None), getattr(search, f"max_{name}")
        limits += optional_limit(name, cost, least, most)
    return Budget(tuple(limits))


@dataclass(frozen=True)
class SearchPlan:
    """The settings of one search.

    `costs` holds those that are known: `latency_ms` only once it has been measured.
    """

    config: Config
    space: Space
    costs: Costs

    def __post_init__(self) -> None:
        if self.search.name == "exact" and self.closed_form is None:
            closed_form(self.config.proxy.definition)  # it says which proxies have one
            block_shapes(self.space.draw(Random(0)))  # and this, that the family lacks what it needs
            raise VitlabError(
                "search=exact optimises the closed form, which knows neither accuracy nor a checkpoint's "
                "weights; valid choices here: evolution, random, pareto, guided"
            )
        with located("search"):
            check_budget(self.space, self.budget)

    @property
    def search(self) -> SearchConfig:
        return self.config.search

    @property
    def budget(self) -> Budget:
        return configured_budget(self.search, self.costs)

    @property
    def closed_form(self) -> BlockSum[float] | None:
        """Return the sum over blocks that the fitness approaches, if there is one."""
        proxy = self.config.proxy.definition
        at_initialisation = self.search.fitness == "proxy" and not self.config.supernet_weights
        if isinstance(proxy, FeatureProxy) and not has_blocks(self.space.draw(Random(0))):
            return None
        return closed_form(proxy) if at_initialisation and has_closed_form(proxy) else None

    def strategy(self) -> Strategy:
        search, space, budget = self.search, self.space, self.budget
        if search.name == "exact":
            assert self.closed_form
            return ExactSearch(space, budget, self.closed_form)
        if search.name == "random":
            return RandomSearch(space, budget, population=search.population)
        if search.name == "guided":
            return self.guided()
        options = search.model_dump(include={"population", "parents", "mutations", "crossovers"})
        options["rates"] = MutationRates(search.shape_mutation, search.block_mutation)
        if search.name == "pareto" and search.cost in self.costs:
            return ParetoSearch(space, budget, self.costs[search.cost], starts=self._exact_front(), **options)
        return Evolution(space, budget, **options)

    def guided(self) -> "GuidedSearch":
        """Return a guided search over a seeded sample of the budget, and mutants of the best so far."""
        from vitlab.search.guided import GuidedSearch  # SciPy's statistics are slow to import
        from vitlab.tasks.inputs.predictors import check_predictable, make_predictor

        sampler = RandomSearch(self.space, self.budget, population=self.search.pool)
        pool = sampler.ask(Archive(), Random(self.config.seed))
        check_predictable(pool, f"the members of {self.space.name}")
        return GuidedSearch(pool, make_predictor, batch=self.search.batch or 1, genetics=sampler.genetics)

    def exact_optimum(self, *limits: Limit) -> Architecture | None:
        """Return the closed form's optimum within the budget and `limits`, if it can be proved."""
        with suppress(UndecidedError):
            if objective := self.closed_form:
                return optimum(self.space, Budget((*self.budget.limits, *limits)), objective)
        return None

    def warnings(self) -> list[str]:
        search = self.search
        if search.fitness != "proxy" or not isinstance(self.config.proxy.definition, FeatureProxy):
            return []
        if (search.max_params or math.inf) <= WIDE_BUDGET * (search.min_params or 0):
            return []
        least, most = self._span(count_params)
        if most <= WIDE_BUDGET * least:
            return []
        other = ", or use proxy=recommended" if has_blocks(self.space.draw(Random(0))) else ""
        return [
            f"Warning: the budget admits about {short_count(least)} to {short_count(most)} parameters. "
            "Across so wide a range the proxy ranks worse than plain parameter count on most published "
            f"tables; raise search.min_params to compare networks of like size{other}."
        ]

    def _span(self, cost: Cost) -> tuple[float, float]:
        span = span_within(self.space, self.budget, cost)
        assert span, "the budget has been checked"
        return span

    def _exact_front(self) -> list[Architecture]:
        """Return the closed form's optima at evenly spaced costs, from which the front starts."""
        if self.closed_form is None:
            return []
        name, cost = self.search.cost, self.costs[self.search.cost]
        # The span is approximate, so the top level is left open.
        levels = [math.inf, *np.linspace(*self._span(cost), PARETO_STARTS)[-2::-1].tolist()]
        return [arch for level in levels if (arch := self.exact_optimum(Limit(name, cost, most=level)))]
