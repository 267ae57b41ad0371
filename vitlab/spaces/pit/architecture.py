"""PiT's architectures: their genes, block shapes and costs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import (
    IMAGENET,
    MAX_DEPTH,
    MAX_HEADS,
    MAX_WIDTH,
    Geometry,
    hidden_width,
    joined,
    ratio,
    store_fields,
    whole_number,
)
from vitlab.spaces.shapes import BlockShape, Costs, CostsByBlock

PIT_STAGES = 3
POOLING_KERNEL = 9  # a 3×3 convolution that reads one channel


@dataclass(frozen=True, order=True, slots=True)
class PitArch(CostsByBlock):
    """Three stages; stage s has `depths[s]` blocks of width `base_dim * num_heads[s]`."""

    family: ClassVar[str] = "pit"

    base_dim: int
    depths: tuple[int, ...]
    num_heads: tuple[int, ...]
    mlp_ratio: float
    geometry: Geometry = IMAGENET

    def __post_init__(self) -> None:
        store_fields(
            self,
            base_dim=whole_number("base_dim", self.base_dim, MAX_WIDTH),
            depths=tuple(whole_number("depth", depth, MAX_DEPTH) for depth in self.depths),
            num_heads=tuple(whole_number("num_heads", heads, MAX_HEADS) for heads in self.num_heads),
            mlp_ratio=ratio(self.mlp_ratio),
        )
        if not len(self.depths) == len(self.num_heads) == PIT_STAGES:
            raise VitlabError(
                f"PiT has {PIT_STAGES} stages, so depth and num_heads need {PIT_STAGES} entries"
            )
        # Pooling is a grouped convolution, one group for each input channel.
        if self.num_heads[1] % self.num_heads[0] or self.num_heads[2] % self.num_heads[1]:
            raise VitlabError(
                f"each PiT stage's num_heads must be a multiple of the one before, not {list(self.num_heads)}"
            )
        whole_number("the last stage's width", self.widths[-1], MAX_WIDTH)
        if hidden_width(self.widths[0], self.mlp_ratio) < 1:
            raise VitlabError(f"mlp_ratio {self.mlp_ratio} leaves an MLP without channels")
        if self.geometry.patch_size % 2:
            raise VitlabError("PiT's stride is half its patch_size, which must therefore be even")

    @property
    def depth(self) -> int:
        return sum(self.depths)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(self.base_dim * heads for heads in self.num_heads)

    @property
    def grids(self) -> tuple[int, ...]:
        """The side of each stage's patch grid."""
        size, patch = self.geometry.img_size, self.geometry.patch_size
        first = (size - patch) // (patch // 2) + 1
        return first, -(-first // 2), -(-first // 4)

    @property
    def shapes(self) -> list[BlockShape]:
        shapes = []
        for grid, width, heads, depth in zip(
            self.grids, self.widths, self.num_heads, self.depths, strict=True
        ):
            hidden = hidden_width(width, self.mlp_ratio)
            shapes += [BlockShape(self.family, grid**2 + 1, width, heads, width, hidden)] * depth
        return shapes

    @property
    def trunk_costs(self) -> Costs:
        widths, (first, *grids), classes = self.widths, self.grids, self.geometry.num_classes
        stem, head = 3 * self.geometry.patch_size**2 * widths[0], classes * widths[-1]
        vectors = first**2 + 2  # the positions, the class token, the stem's bias
        params = stem + vectors * widths[0] + 2 * widths[-1] + head + classes
        macs = first**2 * stem + head
        for grid, (before, after) in zip(grids, pairwise(widths), strict=True):
            params += (POOLING_KERNEL + before + 2) * after
            macs += (grid**2 * POOLING_KERNEL + before) * after
        return Costs(params, macs, macs)

    @property
    def text(self) -> str:
        """The canonical line, such as `pit:b32:l2-6-4:h2-4-8:r4`."""
        genes = f"l{joined(self.depths)}:h{joined(self.num_heads)}:r{joined([self.mlp_ratio])}"
        return f"{self.family}:b{self.base_dim}:{genes}{self.geometry.suffix}"
