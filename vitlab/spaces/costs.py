"""Parameters, FLOPs and multiply-accumulates of an architecture, without building it."""

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.registry import family_named
from vitlab.spaces.shapes import BlockSum, block_shapes


class Count(BlockSum[int]):
    """One of the costs that every architecture states. Only `trunk` and `block` need block shapes."""

    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(
            lambda arch: self(arch) - sum(map(self.block, block_shapes(arch))),
            lambda shape: getattr(family_named(shape.family).block_costs(shape), name),
        )

    def __call__(self, arch: Architecture) -> int:
        return getattr(arch, self.name)


count_params = Count("params")
count_macs = Count("macs")
count_flops = Count("flops")
