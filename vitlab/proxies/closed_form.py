"""The limit that the feature proxies approach at initialisation, which needs no network.

Small activations make every softmax almost uniform, so an entropy is almost the logarithm of its
vector's length. A minimum eigenvalue at u = 1 is exactly 1.
"""

import math
from collections.abc import Sequence
from typing import Any

from vitlab.errors import VitlabError
from vitlab.proxies.baselines.catalogue import Baseline, Size
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.features import TRUNK_FEATURES, block_feature_size, trunk_feature_size
from vitlab.proxies.probe import RidgeProbe
from vitlab.proxies.recommended import Recommended
from vitlab.proxies.scorer import UncachedScorer
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.shapes import BlockSum

ProxyDefinition = FeatureProxy | Baseline | Size | Recommended | RidgeProbe


def has_closed_form(proxy: ProxyDefinition) -> bool:
    if not isinstance(proxy, FeatureProxy):
        return isinstance(proxy, Size)
    return proxy.kind == "softmax" or (proxy.kind == "min_eigen" and proxy.u == 1)


def closed_form(proxy: ProxyDefinition) -> BlockSum[Any]:
    if isinstance(proxy, Size):
        return proxy.count
    if not isinstance(proxy, FeatureProxy) or not has_closed_form(proxy):
        raise VitlabError(
            f"{proxy} has no closed form as a sum over blocks, which proxy.engine=closed_form and "
            "search=exact need; "
            "valid choices: softmax entropy at any u, min_eigen at u=1, params, flops, depth"
        )

    def term(size: tuple[int, int]) -> float:
        variables, length = proxy.variables_and_length(size)
        return variables * (math.log(length) if proxy.measure == "entropy" else 1.0)

    once = [name for name in proxy.feature_names if name in TRUNK_FEATURES]
    per_block = [name for name in proxy.feature_names if name not in TRUNK_FEATURES]
    return BlockSum(
        lambda arch: math.fsum([term(trunk_feature_size(name, arch)) for name in once]),
        lambda shape: math.fsum(term(block_feature_size(name, shape)) for name in per_block),
    )


class ClosedFormScorer(UncachedScorer):
    """Scores from shapes alone: no weights, input or seed."""

    def __init__(self, proxy: FeatureProxy | Size) -> None:
        self.proxy, self.score = proxy, closed_form(proxy)

    def __str__(self) -> str:
        if isinstance(self.proxy, FeatureProxy):
            return f"{self.proxy}, in closed form (no forward pass)"
        return str(self.proxy)

    def prepare(self, archs: Sequence[Architecture]) -> None:
        if isinstance(self.proxy, FeatureProxy):
            self.proxy.check(archs)

    def __call__(self, archs: Sequence[Architecture], device: object = "cpu") -> list[float]:
        return [float(self.score(arch)) for arch in archs]
