"""What the schemas are built from."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from vitlab.errors import VitlabError
from vitlab.spaces.counts import parse_count


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def _count(value: Any) -> int:
    try:
        return parse_count(value)
    except VitlabError as error:
        raise ValueError(str(error)) from error  # pydantic then adds the key


Count = Annotated[int, BeforeValidator(_count)]
PositiveCount = Annotated[int, BeforeValidator(_count), Field(ge=1)]
PositiveInt = Annotated[int, Field(ge=1, strict=True)]
Index = Annotated[int, Field(ge=0, strict=True)]
