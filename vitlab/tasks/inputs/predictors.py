"""The predictor, with the proxies that cost nothing as features."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from vitlab.benchmarks.kernel import block_kernels, gene_kernels
from vitlab.benchmarks.predictor import Predictor
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import closed_form
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.recommended import Recommended
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.costs import count_macs, count_params
from vitlab.spaces.shapes import has_blocks


def make_predictor(archs: Sequence[Architecture], *more: np.ndarray) -> Predictor:
    """Return a predictor over named genes and costs, or else over block shapes and closed-form scores."""
    if hasattr(archs[0], "genes"):
        costs = (np.log([count(arch) for arch in archs]) for count in (count_params, count_macs))
        return Predictor(gene_kernels(list(map(attrgetter("genes"), archs))), [*costs, *more])
    blocks = BlockArrays(archs)
    sums = (blocks.of(quantity.block).sum(1) for quantity in (closed_form(FeatureProxy()), count_params))
    return Predictor(block_kernels(blocks), [*map(np.log, (Recommended().capacities(blocks), *sums)), *more])


def check_predictable(archs: Sequence[Architecture], where: str) -> None:
    """Refuse architectures that one predictor cannot describe. Named genes may include the geometry."""
    if not (has_blocks(archs[0]) or hasattr(archs[0], "genes")):
        raise VitlabError(
            f"the family {archs[0].family} gives neither `genes` nor `shapes`; a predictor needs one"
        )
    kinds = {arch.family + ("" if hasattr(arch, "genes") else arch.geometry.suffix) for arch in archs}
    if len(kinds) > 1:
        raise VitlabError(
            f"{where} mix {' and '.join(sorted(kinds))}; a predictor knows one family and geometry"
        )
