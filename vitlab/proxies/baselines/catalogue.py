"""What each baseline is and needs. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Literal

from vitlab.spaces.costs import count_depth, count_flops, count_params
from vitlab.spaces.shapes import BlockSum

Inputs = Literal["ones", "gaussian", "images", "labelled"]
Combination = Literal["sum", "ranks", "log_ranks"]
Variant = Literal["intended", "released"]


@dataclass(frozen=True)
class Baseline:
    """A published proxy, or a user's function.

    `function` is the dotted name of a `(network, batch) -> score or named parts`.
    """

    title: str
    function: str
    inputs: Inputs = "images"
    combine: Combination = "sum"
    batches: int = 1
    fewest_inputs: int = 1
    variant: Variant | None = None  # None where there is only one
    arguments: str = ""  # of a `_target_`, as JSON
    targets: tuple[str, ...] = ()  # the dotted names of that `_target_` and of any among its arguments

    def __str__(self) -> str:
        return self.title + (f", {self.variant} variant" if self.variant else "")


@dataclass(frozen=True)
class Size:
    """A plain count as a proxy."""

    title: str
    count: BlockSum[int]

    def __str__(self) -> str:
        return self.title


_HERE = "vitlab.proxies.baselines"
BASELINES: dict[str, Baseline | Size] = {
    "params": Size("parameter count", count_params),
    "flops": Size("FLOPs", count_flops),
    "depth": Size("depth", count_depth),
    "snip": Baseline("SNIP", f"{_HERE}.loss_gradients.snip", "labelled"),
    "grasp": Baseline("GraSP", f"{_HERE}.loss_gradients.grasp", "labelled"),
    "zico": Baseline("ZiCo", f"{_HERE}.loss_gradients.zico", "labelled", batches=2),
    "te_score": Baseline("TE-score", f"{_HERE}.kernels.te_score", "gaussian", fewest_inputs=2),
    "naswot": Baseline("NASWOT", f"{_HERE}.kernels.naswot"),
    "meco": Baseline("MeCo", f"{_HERE}.kernels.meco"),
    "synflow": Baseline("SynFlow", f"{_HERE}.ones_pass.synflow", "ones"),
    "dss": Baseline("DSS", f"{_HERE}.ones_pass.dss", "ones", variant="intended"),
    "dss_plus": Baseline(
        "DSS++ (approximation)", f"{_HERE}.ones_pass.dss", "ones", "ranks", variant="intended"
    ),
    "autoprox_a": Baseline("AutoProxA", f"{_HERE}.ones_pass.autoprox_a", "ones", variant="intended"),
    "az_nas": Baseline("AZ-NAS", f"{_HERE}.az_nas.az_nas", "gaussian", "log_ranks"),
}
