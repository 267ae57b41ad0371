"""The one order in which scored architectures are listed."""

import math

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.costs import count_params


def rank_key(arch: Architecture, score: float) -> tuple[float, int, str]:
    """Sort the best first. Ties go to fewer parameters, then by text; a non-finite score never wins."""
    return -score if math.isfinite(score) else math.inf, count_params(arch), arch.text
