"""What the schemas are built from."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from vitlab.errors import VitlabError
from vitlab.spaces.counts import parse_count
from vitlab.training.fields import Settings


class Section(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)


def _count(value: Any) -> int:
    try:
        return parse_count(value)
    except VitlabError as error:
        raise ValueError(str(error)) from error  # pydantic then adds the key


Count = Annotated[int, BeforeValidator(_count)]
PositiveCount = Annotated[int, BeforeValidator(_count), Field(ge=1)]
Index = Annotated[int, Field(ge=0, strict=True)]
