"""A prediction of latency from a few timed networks. It steers a search; only a timing admits a winner."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from vitlab.spaces.pretrained.architecture import PretrainedArch


def _terms(arch: PretrainedArch) -> list[float]:
    """What takes time: a call, blocks, merges, arithmetic, reading weights, and passes over the tokens."""
    merges = sum(bool(merged) for _, merged in arch.tokens)
    activations = arch.backbone.width * sum(count for count, _ in arch.tokens)
    return [1, arch.depth, merges, arch.macs / 1e8, arch.params / 1e6, activations / 1e5]


class LatencyModel:
    """Least squares on relative errors, with no negative cost."""

    def __init__(self, timed: Mapping[PretrainedArch, float]) -> None:
        relative = np.array([np.divide(_terms(arch), milliseconds) for arch, milliseconds in timed.items()])
        self.timed, self._costs = dict(timed), nnls(relative, np.ones(len(timed)))[0]

    def __call__(self, arch: PretrainedArch) -> float:
        """Return milliseconds: those that were measured, if any were."""
        return self.timed.get(arch) or float(self._costs @ _terms(arch))
