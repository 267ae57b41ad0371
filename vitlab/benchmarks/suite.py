"""The ranking tasks on which proxies are compared: a published table, a target and a range of sizes."""

from typing import NamedTuple

from vitlab.benchmarks.published import FACTS, table_path
from vitlab.benchmarks.reading import read_table
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params


class RankingTask(NamedTuple):
    benchmark: str
    target: str | None = None
    sizes: tuple[int, ...] | None = None  # the fewest and the most parameters

    def accuracies(self) -> dict[Architecture, float]:
        table = read_table(table_path(self.benchmark), self.target)
        return {
            arch: accuracy
            for arch, accuracy in zip(table.archs, table.accuracies, strict=True)
            if self.sizes is None or self.sizes[0] <= count_params(arch) <= self.sizes[1]
        }


PUBLISHED_TASKS = {
    name: RankingTask(task["benchmark"], task.get("target"), tuple(task.get("sizes", ())) or None)
    for name, task in FACTS["ranking_tasks"].items()
}
MICRO_TASK = RankingTask("micro")
