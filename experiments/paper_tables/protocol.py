"""What is scored, on which rows and with which inputs."""

from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Literal, NamedTuple

from vitlab.benchmarks.suite import PUBLISHED_TASKS, RankingTask
from vitlab.data.source import Source
from vitlab.proxies.baselines.catalogue import BASELINES, Baseline, Size
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.spaces.architecture import Architecture

ONE_PASS = ("dss", "dss_plus", "autoprox_a")
SAMPLE_ROWS, REDUCED_BATCH, PUBLISHED_BATCH = 100, 4, 64

Feed = Literal["gaussian", "photograph", "eleventh photograph", "random photographs", "noisy photograph"]


class Setting(NamedTuple):
    benchmark: str
    seed: int = 0  # of the weights and the inputs
    feed: Feed = "gaussian"  # of the feature proxies; a baseline defines its own


class Rival(NamedTuple):
    """A baseline by its `proxy=` name."""

    name: str
    variant: Literal["intended", "released"] | None = None

    @property
    def definition(self) -> Baseline | Size:
        known = BASELINES[self.name]
        return replace(known, variant=self.variant) if isinstance(known, Baseline) else known

    @property
    def other_variant(self) -> "Rival":
        return Rival(self.name, "intended" if self.variant == "released" else "released")

    @property
    def is_costly(self) -> bool:
        return isinstance(self.definition, Baseline) and self.name not in ONE_PASS


Proxy = FeatureProxy | Rival


@cache
def accuracies(benchmark: str, target: str | None = None) -> dict[Architecture, float]:
    """The rows of a published table that lie in the paper's range."""
    sizes = {task.benchmark: task.sizes for task in PUBLISHED_TASKS.values() if task.sizes}
    return RankingTask(benchmark, target, sizes.get(benchmark)).accuracies()


@dataclass(frozen=True)
class Protocol:
    images: str | None = None  # a folder or archive of class folders, or "shapes" for synthetic ones
    full: bool = False  # every row and the published batch, which needs a GPU
    device: str = "cpu"

    def source(self, setting: Setting, proxy: Proxy) -> Source | None:
        """None where photographs are needed and there are none."""
        if isinstance(proxy, Rival):
            reads = getattr(proxy.definition, "inputs", None) in ("images", "labelled")
        else:
            reads = setting.feed != "gaussian"
        if not reads:
            return Source("gaussian")
        if self.images == "shapes":
            return Source("shapes")
        return Source("folder", root=self.images) if self.images else None

    def batch(self, rival: Rival) -> int:
        if not rival.is_costly or rival.name in ("meco", "synflow"):
            return 1
        return PUBLISHED_BATCH if self.full else REDUCED_BATCH

    def rows(self, setting: Setting, proxy: Proxy) -> list[Architecture]:
        """All of the table's, a seeded sample, or none: what two cores can score in a few hours."""
        archs = list(accuracies(setting.benchmark))
        if self.full or isinstance(proxy, FeatureProxy) or isinstance(proxy.definition, Size):
            return archs
        if not proxy.is_costly and setting.seed == 0:
            return archs
        if setting.benchmark != "ood_tiny" or (proxy.is_costly and setting.seed):
            return []
        return archs if proxy.is_costly else Random(0).sample(archs, SAMPLE_ROWS)
