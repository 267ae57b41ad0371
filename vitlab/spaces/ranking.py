"""The one order in which scored architectures are listed."""

import math

from vitlab.spaces.architecture import Architecture

TIE = 1e-10  # relative; values this close differ by rounding alone


def rank_key(arch: Architecture, score: float) -> tuple[float, int, str]:
    """Sort the best first. Ties go to fewer parameters, then by text; a non-finite score never wins."""
    return -score if math.isfinite(score) else math.inf, arch.params, arch.text


def tie_floor(value: float) -> float:
    """Return the least score that ties with `value`."""
    return value - TIE * abs(value)
