"""The predictor, with the proxies that cost nothing as features."""

from collections.abc import Sequence

import numpy as np

from vitlab.benchmarks.predictor import Predictor
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.recommended import Recommended
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.costs import count_params


def make_predictor(archs: Sequence[Architecture], *more: np.ndarray) -> Predictor:
    """The features are the recommended score's capacity, the paper's proxy and the blocks' parameters."""
    blocks = BlockArrays(archs)
    sums = (blocks.of(quantity.block).sum(1) for quantity in (closed_form(FeatureProxy()), count_params))
    return Predictor(blocks, [*map(np.log, (Recommended().capacities(blocks), *sums)), *more])


def check_one_family(archs: Sequence[Architecture], where: str) -> None:
    kinds = {family + geometry.suffix for family, geometry in {(a.family, a.geometry) for a in archs}}
    if len(kinds) > 1:
        raise VitlabError(
            f"{where} mix {' and '.join(sorted(kinds))}; a predictor knows one family and geometry"
        )
