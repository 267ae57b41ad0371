"""Schema of the `tailor` group."""

from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from vitlab.config.fields import Index, Section
from vitlab.training.fields import PositiveInt

RivalName = Literal["timm", "hand_pick", "cnn"]


class TailorConfig(Section):
    minutes: float | None = Field(30, gt=0)
    epochs: Index = 8
    runtime: Literal["onnx", "torch"] = "onnx"
    controls: tuple[RivalName, ...] = ()
    shortlist: PositiveInt = Field(4, le=64)
    layer_decay: float = Field(0.8, gt=0, le=1)
    distill: Literal["auto"] | bool = "auto"
    distill_weight: float = Field(2, ge=0)
    calibrate: bool = False
    int8: bool = True
    portable: bool = False

    @field_validator("controls", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return get_args(RivalName) if value else ()
        names = value if isinstance(value, list | tuple) else [value]
        if not all(name in get_args(RivalName) for name in names):
            raise ValueError(f"must be true, false, or a list of {', '.join(get_args(RivalName))}")
        return names
