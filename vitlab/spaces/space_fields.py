"""A space from its fields, as vitlab's or AutoFormer's YAML states them. Each family has one model."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import AUTOFORMERS, MAX_DEPTH, Geometry, PitArch
from vitlab.spaces.genes import stated_sizes
from vitlab.spaces.keys import GEOMETRY_KEYS, standard_fields
from vitlab.spaces.numerals import number
from vitlab.spaces.space import AutoFormerSpace, PitSpace, Space, is_slice, uniform_arch

SPACE_FORMAT = 1
MAX_PIT_SPACE = 100_000  # PiT spaces are enumerated
WEIGHT_KEYS = ("checkpoint", "qkv_order")  # they share a config group with the space

Choice = TypeVar("Choice")
Whole = Annotated[int, BeforeValidator(lambda value, field: number(field.field_name, value))]
Ratio = Annotated[float, BeforeValidator(lambda value, field: number(field.field_name, value))]
Depth = Annotated[Whole, Field(ge=1, le=MAX_DEPTH)]
Choices = Annotated[
    list[Choice],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    AfterValidator(lambda choices: sorted(set(choices))),
]


class SupernetFields(BaseModel, extra="forbid"):
    embed_dim: Whole
    depth: Depth
    num_heads: Whole
    mlp_ratio: Ratio


class AutoFormerFields(BaseModel):
    embed_dim: Choices[Whole]
    depth: Choices[Depth]
    num_heads: Choices[Whole]
    mlp_ratio: Choices[Ratio]
    largest: SupernetFields | None = None

    def space(self, name: str, geometry: Geometry, family: str) -> AutoFormerSpace:
        widths, depths, heads, ratios = self.embed_dim, self.depth, self.num_heads, self.mlp_ratio
        for width, count in product(widths, heads):  # each checks that its heads and its MLP can be built
            uniform_arch(width, 1, count, ratios[0], geometry, family)
        supernet = uniform_arch(widths[-1], depths[-1], heads[-1], ratios[-1], geometry, family)
        if big := self.largest:
            stated = uniform_arch(big.embed_dim, big.depth, big.num_heads, big.mlp_ratio, geometry, family)
            # Widening a bundled space on the command line should not also need its supernet restated.
            supernet = stated if is_slice(supernet, stated) else supernet
        return AutoFormerSpace(name, tuple(widths), tuple(depths), tuple(heads), tuple(ratios), supernet)


class PitFields(BaseModel):
    base_dim: Choices[Whole]
    depth: Choices[tuple[Whole, ...]] = Field(description="list triples, such as [[2, 6, 4], [3, 6, 4]]")
    num_heads: Choices[tuple[Whole, ...]] = Field(description="list triples, such as [[2, 4, 8], [4, 4, 8]]")
    mlp_ratio: Choices[Ratio]

    def space(self, name: str, geometry: Geometry, family: str) -> PitSpace:
        depths, heads = tuple(self.depth), tuple(self.num_heads)
        space = PitSpace(name, tuple(self.base_dim), depths, heads, tuple(self.mlp_ratio), geometry)
        if space.size > MAX_PIT_SPACE:
            raise VitlabError(f"has {space.size:,} architectures; a PiT space may have {MAX_PIT_SPACE:,}")
        list(space)  # each member checks itself
        return space


_MODELS: dict[str, type[AutoFormerFields | PitFields]] = {
    **dict.fromkeys(AUTOFORMERS, AutoFormerFields),
    PitArch.family: PitFields,
}


def parse_space(fields: Any, default_name: str = "custom") -> Space:
    """Return the space that a mapping from genes to their choices describes."""
    if not isinstance(fields, Mapping):
        raise VitlabError("a space is a mapping from each gene to its choices")
    if "SEARCH_SPACE" in fields:
        fields = _from_autoformer_yaml(fields)
    if number("format", fields.get("format", SPACE_FORMAT)) != SPACE_FORMAT:
        raise VitlabError(f"format {fields['format']!r} is unknown; this vitlab reads format {SPACE_FORMAT}")
    if "RETRAIN" in fields or "space" in fields:
        raise VitlabError("this is one architecture, not a space of them")
    family = str(fields.get("family") or ("pit" if "base_dim" in fields else "autoformer")).lower()
    if (model := _MODELS.get(family)) is None:
        raise VitlabError(unknown_name("family", family, _MODELS))
    valid = ["format", "name", "family", *model.model_fields, *GEOMETRY_KEYS]
    for key in fields:
        if key not in (*valid, *WEIGHT_KEYS):
            raise VitlabError(unknown_name("key", key, valid))
    try:
        genes = model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        hint = model.model_fields[str(first["loc"][0])].description
        raise VitlabError(f"{key}: {first['msg']}; {hint}" if hint else f"{key}: {first['msg']}") from error
    return genes.space(str(fields.get("name", default_name)), Geometry(**stated_sizes(fields)), family)


def _from_autoformer_yaml(document: Mapping[str, Any]) -> dict[str, Any]:
    def genes(block: str) -> dict[str, Any]:
        if not isinstance(document[block], Mapping):
            raise VitlabError(f"{block} must hold {', '.join(SupernetFields.model_fields).upper()}")
        return {str(key).lower(): value for key, value in document[block].items()}

    largest = {"largest": genes("SUPERNET")} if "SUPERNET" in document else {}
    return stated_sizes(standard_fields(document)) | genes("SEARCH_SPACE") | largest
