"""Simple scores of a network's shape. The recommended score is one of them."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from vitlab.spaces.arrays import BlockArrays
from vitlab.spaces.shapes import BlockShape, plain_block_costs

WORTHS: dict[str, Callable[[BlockShape], float]] = {  # of one block
    "params": lambda shape: plain_block_costs(shape).params,
    "sqrt(params)": lambda shape: plain_block_costs(shape).params ** 0.5,
    "(M + A)": lambda shape: shape.hidden + shape.attention,
}
COUNTED_BLOCKS = (None, 14, 13, 12)  # a tie goes to the first, which counts all blocks
EVEN_SPREADS = (0.1, 0.2, 0.4, 0.8)


class Constants(NamedTuple):
    counted_blocks: int | None
    even_spread: float | None


class Form(NamedTuple):
    """A sum over blocks, alone or ranked and added to the rank of size."""

    worth: str
    by_place: bool  # whether block l counts l times
    is_capped: bool  # whether only the first blocks count
    spread_power: int  # of the weight of size; 0 leaves size out

    def __str__(self) -> str:
        blocks = "the first blocks" if self.is_capped else "all blocks"
        size = f", with size by spread^{self.spread_power}" if self.spread_power else ""
        return f"{'l * ' if self.by_place else ''}{self.worth} over {blocks}{size}"

    @property
    def constant_count(self) -> int:
        return self.is_capped + bool(self.spread_power)

    @property
    def grid(self) -> Sequence[Constants]:
        values = COUNTED_BLOCKS if self.is_capped else [None], EVEN_SPREADS if self.spread_power else [None]
        return [Constants(*pair) for pair in product(*values)]

    def scores(self, constants: Constants, blocks: BlockArrays, log_sizes: np.ndarray) -> np.ndarray:
        worths = blocks.of(WORTHS[self.worth])[:, : constants.counted_blocks]
        places = np.arange(1, worths.shape[1] + 1) ** int(self.by_place)
        sums = (worths @ places).round(6)  # so that the order of the terms breaks no tie
        if not self.spread_power:
            return sums
        weight = (log_sizes.std() / constants.even_spread) ** self.spread_power
        return rankdata(sums) + weight * rankdata(log_sizes)


FORMS = [Form(*choices) for choices in product(WORTHS, (False, True), (False, True), (0, 1, 2))]
RECOMMENDED_FORM = Form("(M + A)", by_place=True, is_capped=True, spread_power=2)
