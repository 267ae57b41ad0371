"""PiT's family: its canonical line, its mappings and its spaces."""

import re

from pydantic import BaseModel, Field

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import MAX_WIDTH, Geometry, split_geometry
from vitlab.spaces.family import Dialect, Family, Fields
from vitlab.spaces.grid import GridSpace
from vitlab.spaces.numerals import is_single, number, numbers, shared_size, shown
from vitlab.spaces.pit.architecture import PIT_STAGES, PitArch
from vitlab.spaces.space_fields import Choices, Ratio, Whole, validated


def _from_line(text: str) -> PitArch:
    genes, geometry = split_geometry(text.lower())
    if not (match := re.fullmatch(r"pit:b(\d+):l([\d-]+):h([\d-]+):r([\d.e-]+)", genes)):
        raise ValueError(text)
    depths, heads = (tuple(map(int, entries.split("-"))) for entries in match.group(2, 3))
    return PitArch(int(match[1]), depths, heads, number("mlp_ratio", match[4]), geometry)


def _from_fields(fields: Fields, geometry: Geometry) -> PitArch:
    for name in ("depth", "num_heads", "mlp_ratio"):
        if name not in fields:
            raise VitlabError(f"has PiT's base_dim but no {name}")
    ratio = fields["mlp_ratio"]
    ratios = [number("mlp_ratio", ratio)] if is_single(ratio) else numbers("mlp_ratio", ratio, True)
    if len(set(ratios)) > 1:
        raise VitlabError(f"a PiT has one mlp_ratio for the whole network, not {shown(ratios)}")
    return PitArch(
        shared_size("base_dim", fields["base_dim"], MAX_WIDTH, count=PIT_STAGES),
        tuple(numbers("depth", fields["depth"])),
        tuple(numbers("num_heads", fields["num_heads"])),
        ratios[0],
        geometry,
    )


def _to_fields(arch: PitArch) -> Fields:
    return {
        "base_dim": arch.base_dim,
        "depth": list(arch.depths),
        "num_heads": list(arch.num_heads),
        "mlp_ratio": number("mlp_ratio", arch.mlp_ratio),
    }


class SpaceFields(BaseModel):
    """Depths and heads are chosen as whole triples, one entry a stage."""

    base_dim: Choices[Whole]
    depth: Choices[tuple[Whole, ...]] = Field(description="list triples, such as [[2, 6, 4], [3, 6, 4]]")
    num_heads: Choices[tuple[Whole, ...]] = Field(description="list triples, such as [[2, 4, 8], [4, 4, 8]]")
    mlp_ratio: Choices[Ratio]


def _read_space(fields: Fields, name: str) -> GridSpace:
    genes, geometry = validated(SpaceFields, fields)
    choices: Fields = {
        "base_dim": genes.base_dim,
        "depths": genes.depth,
        "num_heads": genes.num_heads,
        "mlp_ratio": genes.mlp_ratio,
    }
    space = GridSpace(name, PitArch, choices, geometry, block_genes=("num_heads", "mlp_ratio"))
    list(space)  # each member checks itself
    return space


_FORMS = {"retrain": "TF-TAS PiT RETRAIN block", "": "ViT-Bench PiT mapping"}
PIT = Family(
    PitArch.family,
    _from_line,
    "vitlab.models.pit.family",
    example="pit:b32:l2-6-4:h2-4-8:r4",
    space=_read_space,
    dialect=Dialect("base_dim", _from_fields, _to_fields, _FORMS),
)
