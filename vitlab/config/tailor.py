"""Schema of the `tailor` group."""

from typing import Literal

from pydantic import Field

from vitlab.config.fields import Index, Section
from vitlab.training.fields import PositiveInt


class TailorConfig(Section):
    minutes: float | None = Field(30, gt=0)
    epochs: Index = 8
    runtime: Literal["onnx", "torch"] = "onnx"
    controls: bool = False
    shortlist: PositiveInt = Field(4, le=64)
    layer_decay: float = Field(0.8, gt=0, le=1)
    distill: Literal["auto"] | bool = "auto"
    distill_weight: float = Field(2, ge=0)
    calibrate: bool = False
    int8: bool = True
    portable: bool = False
