"""The ranking tasks on which proxies are compared: a published table, a target and a range of sizes."""

from typing import NamedTuple

from vitlab.benchmarks.published import table_path
from vitlab.benchmarks.reading import read_table
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params


class RankingTask(NamedTuple):
    benchmark: str
    target: str | None = None
    sizes: tuple[int, int] | None = None  # the fewest and the most parameters

    def accuracies(self) -> dict[Architecture, float]:
        table = read_table(table_path(self.benchmark), self.target)
        return {
            arch: accuracy
            for arch, accuracy in zip(table.archs, table.accuracies, strict=True)
            if self.sizes is None or self.sizes[0] <= count_params(arch) <= self.sizes[1]
        }


PAPER_SIZES = {"ood_small": (15_000_000, 19_000_000), "ood_base": (45_000_000, 47_000_000)}
PUBLISHED_TASKS = {
    "tiny": RankingTask("ood_tiny"),
    "small_range": RankingTask("ood_small", sizes=PAPER_SIZES["ood_small"]),
    "small": RankingTask("ood_small"),
    "base_range": RankingTask("ood_base", sizes=PAPER_SIZES["ood_base"]),
    "base": RankingTask("ood_base"),
    **{
        f"{space}_{data}": RankingTask(f"vitbench_{space}", f"{data}_kd_acc")
        for space in ("autoformer", "pit")
        for data in ("c100", "flower", "chaoyang")
    },
}
MICRO_TASK = RankingTask("micro")
