"""What each baseline is and needs. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Literal

from vitlab.spaces.costs import count_depth, count_flops, count_params
from vitlab.spaces.shapes import BlockSum

Inputs = Literal["ones", "gaussian", "images", "labelled"]
Combination = Literal["sum", "ranks", "log_ranks"]
Variant = Literal["intended", "released"]
Held = Literal["activations", "a second derivative", "gradients", "a sublayer"]


@dataclass(frozen=True)
class Baseline:
    """A published proxy, or a user's function.

    `function` is the dotted name of a `(network, batch) -> score or named parts`, or of a `Tally`
    where the proxy holds one sublayer at a time.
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
    holds: Held = "activations"  # in memory, for each image of a pass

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
    "grasp": Baseline("GraSP", f"{_HERE}.loss_gradients.grasp", "labelled", holds="a second derivative"),
    "zico": Baseline("ZiCo", f"{_HERE}.loss_gradients.zico", "labelled", batches=2),
    "te_score": Baseline(
        "TE-score", f"{_HERE}.kernels.te_score", "gaussian", fewest_inputs=2, holds="gradients"
    ),
    "naswot": Baseline("NASWOT", f"{_HERE}.kernels.Naswot", holds="a sublayer"),
    "meco": Baseline("MeCo", f"{_HERE}.kernels.Meco", holds="a sublayer"),
    "synflow": Baseline("SynFlow", f"{_HERE}.ones_pass.synflow", "ones"),
    "dss": Baseline("DSS", f"{_HERE}.ones_pass.dss", "ones", variant="intended"),
    "dss_plus": Baseline(
        "DSS++ (approximation)", f"{_HERE}.ones_pass.dss", "ones", "ranks", variant="intended"
    ),
    "autoprox_a": Baseline("AutoProxA", f"{_HERE}.ones_pass.autoprox_a", "ones", variant="intended"),
    "az_nas": Baseline("AZ-NAS", f"{_HERE}.az_nas.AzNas", "gaussian", "log_ranks", holds="a sublayer"),
}
