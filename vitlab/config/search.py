"""Schema of the `search` group."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vitlab.config.fields import Count, Index, PositiveCount, Section
from vitlab.errors import VitlabError
from vitlab.training.fields import PositiveInt

Chance = Annotated[float, Field(ge=0, le=1)]
MOST_PER_GENERATION = 100_000


class SearchConfig(Section):
    name: Literal["evolution", "random", "exact", "pareto", "guided"] = "evolution"
    evaluations: PositiveCount = 1000
    fitness: Literal["auto", "proxy", "accuracy", "table", "sheet"] = "proxy"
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
    batch: PositiveInt | None = Field(None, le=1000)  # this and the next two are guided search's
    pool: PositiveCount = Field(5000, le=1_000_000)
    sheet: str | None = None

    @property
    def needs_latency(self) -> bool:
        return self.max_latency_ms is not None or (self.name, self.cost) == ("pareto", "latency_ms")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name != "guided" and (self.sheet or self.fitness not in ("proxy", "accuracy")):
            given = "search.sheet" if self.sheet else f"search.fitness={self.fitness}"
            raise VitlabError(f"{given} needs search=guided")
        if self.fitness != "auto" and (self.fitness == "sheet") != bool(self.sheet):
            raise VitlabError(
                "search.sheet=FILE and search.fitness=sheet need each other; auto infers the second"
            )
        return self
