"""An architecture as a list of block shapes, and quantities that add up over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture

Amount = TypeVar("Amount", int, float)


class BlockShape(NamedTuple):
    """All that a block's costs and feature sizes depend on."""

    family: str
    tokens: int
    width: int  # D
    heads: int  # H
    attention: int  # A
    hidden: int  # M


class Costs(NamedTuple):
    params: int
    macs: int
    flops: int


def has_blocks(arch: Architecture) -> bool:
    return hasattr(arch, "shapes")


def block_shapes(arch: Architecture) -> list[BlockShape]:
    """Return `arch.shapes`, which a family may lack."""
    if (shapes := getattr(arch, "shapes", None)) is None:
        raise VitlabError(
            f"the family {arch.family} does not give its blocks' shapes (`shapes`), which the closed form, "
            "proxy=recommended and a table of latencies need"
        )
    return shapes


@cache
def plain_block_costs(shape: BlockShape) -> Costs:
    """Return the costs of attention and an MLP with biases and two norms. FLOPs are multiply-accumulates."""
    _, tokens, width, _, attention, hidden = shape
    weights = 4 * attention * width + 2 * hidden * width
    macs = tokens * weights + 2 * tokens**2 * attention
    return Costs(weights + 3 * attention + hidden + 6 * width, macs, macs)


class CostsByBlock(ABC):
    """Gives an architecture its costs, from its blocks and the rest of the network, its trunk."""

    __slots__ = ()
    block_costs = staticmethod(plain_block_costs)

    @property
    @abstractmethod
    def shapes(self) -> list[BlockShape]: ...

    @property
    @abstractmethod
    def trunk_costs(self) -> Costs: ...

    @property
    def params(self) -> int:
        return self.trunk_costs.params + sum([each.params for each in map(self.block_costs, self.shapes)])

    @property
    def macs(self) -> int:
        return self.trunk_costs.macs + sum([each.macs for each in map(self.block_costs, self.shapes)])

    @property
    def flops(self) -> int:
        return self.trunk_costs.flops + sum([each.flops for each in map(self.block_costs, self.shapes)])


class BlockSum(Generic[Amount]):
    """A quantity made of one term for each block and one for the trunk, such as a closed-form score."""

    def __init__(
        self, trunk: Callable[[Architecture], Amount], block: Callable[[BlockShape], Amount]
    ) -> None:
        self.trunk: Callable[[Architecture], Amount] = trunk
        self.block: Callable[[BlockShape], Amount] = cache(block)

    def __call__(self, arch: Architecture) -> Amount:
        # Sorted, so that the order of the blocks cannot break a tie through rounding.
        return sum(sorted(map(self.block, block_shapes(arch))), self.trunk(arch))

    def __neg__(self) -> "BlockSum[float]":
        return BlockSum(lambda arch: -float(self.trunk(arch)), lambda shape: -float(self.block(shape)))
