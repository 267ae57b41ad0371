"""Parameters, FLOPs and multiply-accumulates of an architecture, without building it."""

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.registry import family_named
from vitlab.spaces.shapes import BlockShape, BlockSum, block_shapes


class Count(BlockSum[int]):
    """A cost, or the depth, which every architecture states. Only `trunk` and `block` need block shapes."""

    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(lambda arch: self(arch) - sum(map(self.block, block_shapes(arch))), self._block)

    def _block(self, shape: BlockShape) -> int:
        return (
            1 if self.name == "depth" else getattr(family_named(shape.family).block_costs(shape), self.name)
        )

    def __call__(self, arch: Architecture) -> int:
        return getattr(arch, self.name)


count_params = Count("params")
count_depth = Count("depth")
count_macs = Count("macs")
count_flops = Count("flops")
