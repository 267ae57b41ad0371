"""Many architectures' blocks as arrays, for work on whole populations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.shapes import BlockShape, block_shapes


class BlockArrays:
    """Arrays are [architectures, the greatest depth], with zeros after each one's last block."""

    def __init__(self, archs: Sequence[Architecture]) -> None:
        self._numbers: dict[BlockShape, int] = defaultdict(count(1).__next__)
        self.depths = np.array([arch.depth for arch in archs])
        self.present = np.arange(self.depths.max()) < self.depths[:, None]
        self._shapes = np.zeros(self.present.shape, dtype=np.int32)
        self._shapes[self.present] = [self._numbers[shape] for arch in archs for shape in block_shapes(arch)]

    def of(self, quantity: Callable[[BlockShape], float]) -> np.ndarray:
        """Return `quantity` of each block. It is called once for each distinct shape."""
        return np.array([0.0, *map(quantity, self._numbers)])[self._shapes]
