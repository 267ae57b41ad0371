"""A space from the fields of its file: what all families share."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import MAX_DEPTH, Geometry
from vitlab.spaces.genes import families_with_width, stated_sizes
from vitlab.spaces.keys import GEOMETRY_KEYS, standard_fields
from vitlab.spaces.numerals import number
from vitlab.spaces.registry import families, family_named
from vitlab.spaces.space import Space

SPACE_FORMAT = 1
WEIGHT_KEYS = ("checkpoint", "qkv_order")  # they share a config group with the space
_LABEL_KEYS = ("format", "name", "family")

Model = TypeVar("Model", bound=BaseModel)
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


def parse_space(fields: Any, default_name: str = "custom") -> Space:
    """Return the space that a mapping from genes to their choices describes."""
    if not isinstance(fields, Mapping):
        raise VitlabError("a space is a mapping from each gene to its choices")
    if "SEARCH_SPACE" in fields:
        fields = _from_blocks(fields)
    if number("format", fields.get("format", SPACE_FORMAT)) != SPACE_FORMAT:
        raise VitlabError(f"format {fields['format']!r} is unknown; this vitlab reads format {SPACE_FORMAT}")
    if "RETRAIN" in fields or "space" in fields:
        raise VitlabError("this is one architecture, not a space of them")
    if "_target_" in fields:
        raise VitlabError(
            "a space file imports nothing; put one with _target_ in the folder supernet of your "
            "--config-dir, and choose it by its name, without .yaml"
        )
    name = fields.get("family") or [*families_with_width(fields), *families()][0]
    family = family_named(str(name).lower())
    if family.space is None:
        raise VitlabError(f"the family {family.name} reads no space files; give supernet._target_ instead")
    genes = {key: value for key, value in fields.items() if key not in (*_LABEL_KEYS, *WEIGHT_KEYS)}
    return family.space(genes, str(fields.get("name", default_name)))


def validated(model: type[Model], fields: Mapping[str, Any]) -> tuple[Model, Geometry]:
    """Return a space's genes as `model`, and its geometry. A field's description is added to its errors."""
    valid = [*_LABEL_KEYS, *model.model_fields, *GEOMETRY_KEYS]
    for key in fields:
        if key not in valid:
            raise VitlabError(unknown_name("key", key, valid))
    try:
        genes = model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        hint = model.model_fields[str(first["loc"][0])].description
        raise VitlabError(f"{key}: {first['msg']}; {hint}" if hint else f"{key}: {first['msg']}") from error
    return genes, Geometry(**stated_sizes(fields))


def _from_blocks(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a file that has the blocks SEARCH_SPACE and, perhaps, SUPERNET."""

    def genes(block: str) -> dict[str, Any]:
        if not isinstance(document[block], Mapping):
            raise VitlabError(f"{block} must hold EMBED_DIM, DEPTH, NUM_HEADS, MLP_RATIO")
        return {str(key).lower(): value for key, value in document[block].items()}

    largest = {"largest": genes("SUPERNET")} if "SUPERNET" in document else {}
    return stated_sizes(standard_fields(document)) | genes("SEARCH_SPACE") | largest
