"""From the `search` config to a budget and a strategy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from vitlab.config.schema import Config
from vitlab.config.search import SearchConfig
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import closed_form, has_closed_form
from vitlab.search.genetics import MutationRates
from vitlab.search.optimum import optimum, span_within
from vitlab.search.strategies import (
    Evolution,
    ExactSearch,
    ParetoSearch,
    RandomSearch,
    Strategy,
    check_budget,
)
from vitlab.spaces.budget import Budget, Limit
from vitlab.spaces.costs import count_flops, count_params
from vitlab.spaces.counts import short_count
from vitlab.spaces.shapes import BlockSum
from vitlab.spaces.space import Space
from vitlab.storage.places import located

# The proxy beats parameter count on the published tables whose sizes span 1.3 times or less. On
# AutoFormer-Base (1.7 times), AutoFormer-Small (2.2 times) and PiT it loses.
WIDE_BUDGET = 1.5
PARETO_STARTS = 16
Costs = Mapping[str, BlockSum[Any]]
COUNTED: Costs = {"params": count_params, "flops": count_flops}


@dataclass(frozen=True)
class SearchPlan:
    """`costs` holds those that are known: `latency_ms` only once it has been measured."""

    config: Config
    space: Space
    costs: Costs

    def __post_init__(self) -> None:
        if self.search.name == "exact" and self.closed_form is None:
            closed_form(self.config.proxy.definition)  # it says which proxies have one
            raise VitlabError(
                "search=exact optimises the closed form, which knows neither accuracy nor a checkpoint's "
                "weights; valid choices here: evolution, random, pareto"
            )
        with located("search"):
            check_budget(self.space, self.budget)

    @property
    def search(self) -> SearchConfig:
        return self.config.search

    @property
    def needs_latency(self) -> bool:
        return self.search.max_latency_ms is not None or (self.search.name, self.search.cost) == (
            "pareto",
            "latency_ms",
        )

    @property
    def budget(self) -> Budget:
        limits = []
        for name, cost in self.costs.items():
            least, most = getattr(self.search, f"min_{name}", None), getattr(self.search, f"max_{name}")
            if least is not None or most is not None:
                limits.append(Limit(name, cost, least or 0, math.inf if most is None else most))
        return Budget(tuple(limits))

    @property
    def closed_form(self) -> BlockSum[float] | None:
        """The sum over blocks that the fitness approaches, if there is one."""
        proxy = self.config.proxy.definition
        at_initialisation = self.search.fitness == "proxy" and not (
            self.config.checkpoint or self.config.supernet.checkpoint
        )
        return closed_form(proxy) if at_initialisation and has_closed_form(proxy) else None

    def strategy(self) -> Strategy:
        search, space, budget = self.search, self.space, self.budget
        if search.name == "exact":
            assert self.closed_form
            return ExactSearch(space, budget, self.closed_form)
        if search.name == "random":
            return RandomSearch(space, budget, population=search.population)
        options = search.model_dump(include={"population", "parents", "mutations", "crossovers"})
        options["rates"] = MutationRates(search.shape_mutation, search.block_mutation)
        if search.name == "pareto" and search.cost in self.costs:
            return ParetoSearch(space, budget, self.costs[search.cost], starts=self._exact_front(), **options)
        return Evolution(space, budget, **options)

    def warnings(self) -> list[str]:
        least, most = self._span(count_params)
        if self.search.fitness != "proxy" or most <= WIDE_BUDGET * least:
            return []
        return [
            f"Warning: the budget admits {short_count(least)} to {short_count(most)} parameters. "
            "Across so wide a range the proxy ranks worse than plain parameter count on most published "
            "tables; raise search.min_params to compare networks of like size."
        ]

    def _span(self, cost: BlockSum[Any]) -> tuple[float, float]:
        span = span_within(self.space, self.budget, cost)
        assert span, "the budget has been checked"
        return span

    def _exact_front(self) -> list[Any]:
        """The closed form's optima at evenly spaced costs: a head start for the front."""
        objective, cost = self.closed_form, self.costs[self.search.cost]
        if objective is None:
            return []
        levels = np.linspace(*self._span(cost), PARETO_STARTS)[::-1].tolist()
        budgets = (
            Budget((*self.budget.limits, Limit(self.search.cost, cost, most=level))) for level in levels
        )
        return [arch for budget in budgets if (arch := optimum(self.space, budget, objective))]
