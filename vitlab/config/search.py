"""Schema of the `search` group."""

from typing import Annotated, Literal

from pydantic import Field

from vitlab.config.fields import Count, Index, PositiveCount, PositiveInt, Section

Chance = Annotated[float, Field(ge=0, le=1)]
MOST_PER_GENERATION = 100_000


class SearchConfig(Section):
    name: Literal["evolution", "random", "exact", "pareto"] = "evolution"
    evaluations: PositiveCount = 1000
    fitness: Literal["proxy", "accuracy"] = "proxy"
    min_params: Count | None = None
    max_params: Count | None = None
    max_flops: Count | None = None
    max_latency_ms: float | None = Field(None, gt=0)
    latency_batch_size: PositiveInt = Field(1, le=4096)
    latency_threads: PositiveInt | None = Field(None, le=1024)
    population: PositiveInt = Field(50, le=MOST_PER_GENERATION)
    parents: PositiveInt = 10
    mutations: Index = Field(25, le=MOST_PER_GENERATION)
    crossovers: Index = Field(25, le=MOST_PER_GENERATION)
    shape_mutation: Chance = 0.4
    block_mutation: Chance = 0.2
    cost: Literal["params", "flops", "latency_ms"] = "params"
    prefix_memory_mb: Index = 512
