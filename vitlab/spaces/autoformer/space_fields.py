"""An AutoFormer space from the fields of its file."""

from itertools import product

from pydantic import BaseModel

from vitlab.spaces.autoformer.architecture import AutoFormerArch, is_slice, uniform_arch
from vitlab.spaces.autoformer.space import AutoFormerSpace
from vitlab.spaces.family import Fields
from vitlab.spaces.space_fields import Choices, Depth, Ratio, Whole, validated


class SupernetFields(BaseModel, extra="forbid"):
    embed_dim: Whole
    depth: Depth
    num_heads: Whole
    mlp_ratio: Ratio


class SpaceFields(BaseModel):
    embed_dim: Choices[Whole]
    depth: Choices[Depth]
    num_heads: Choices[Whole]
    mlp_ratio: Choices[Ratio]
    largest: SupernetFields | None = None


def read_space(kind: type[AutoFormerArch], fields: Fields, name: str) -> AutoFormerSpace:
    (genes, geometry), family = validated(SpaceFields, fields), kind.family
    widths, depths, heads, ratios = genes.embed_dim, genes.depth, genes.num_heads, genes.mlp_ratio
    for width, count in product(widths, heads):  # each checks that its heads and its MLP can be built
        uniform_arch(width, 1, count, ratios[0], geometry, family)
    supernet = uniform_arch(widths[-1], depths[-1], heads[-1], ratios[-1], geometry, family)
    if big := genes.largest:
        stated = uniform_arch(big.embed_dim, big.depth, big.num_heads, big.mlp_ratio, geometry, family)
        # Widening a bundled space on the command line should not also need its supernet restated.
        supernet = stated if is_slice(supernet, stated) else supernet
    return AutoFormerSpace(name, tuple(widths), tuple(depths), tuple(heads), tuple(ratios), supernet)
