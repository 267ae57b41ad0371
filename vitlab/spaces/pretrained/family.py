"""The family of pretrained ViTs' sub-networks, and the fields of its space."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import MAX_IMAGE_SIZE
from vitlab.spaces.family import Family, Fields
from vitlab.spaces.pretrained.architecture import PretrainedArch, parse_line
from vitlab.spaces.pretrained.space import PretrainedSpace
from vitlab.spaces.space_fields import Choices

_Size = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)]
_Share = Annotated[float, Field(gt=0, le=1)]


class SpaceFields(BaseModel):
    backbones: Annotated[list[str], Field(min_length=1)] | str | None = None
    min_size: _Size = 32
    max_size: _Size | None = None
    min_depth: _Share = 0.25
    pooling: Choices[Literal["cls", "mean", "both"]] = ["both"]
    merge: Choices[Annotated[float, Field(ge=0, le=0.5)]] = [0]
    merge_from: Choices[Annotated[float, Field(ge=0, lt=1)]] = [0]
    heads: Choices[_Share] = [1]
    mlp: Choices[_Share] = [1]
    skips: int = Field(0, ge=0, le=8)


def _read_space(fields: Fields, name: str) -> PretrainedSpace:
    for key in fields.keys() - SpaceFields.model_fields.keys():
        raise VitlabError(unknown_name("key", key, SpaceFields.model_fields))
    try:
        values = SpaceFields.model_validate(fields).model_dump()
    except ValidationError as error:
        first = error.errors()[0]
        raise VitlabError(f"{first['loc'][0]}: {first['msg']}") from error
    if values["min_size"] > (values["max_size"] or MAX_IMAGE_SIZE):
        raise VitlabError(f"min_size={values['min_size']} is above max_size={values['max_size']}")
    if isinstance(values["backbones"], str):
        values["backbones"] = [values["backbones"]]
    values = {key: tuple(dict.fromkeys(v)) if isinstance(v, list) else v for key, v in values.items()}
    return PretrainedSpace(name, **values)


PRETRAINED = Family(
    PretrainedArch.family,
    parse_line,
    "vitlab.models.pretrained.networks:NETWORKS",
    example="pretrained:l8:mean:r0:h3:m768:i96:p16:c10:of:d192:l12:h3:m768:t1:e1e-06:gelu:vit_tiny_patch16_224",
    space=_read_space,
)
