"""Schema of the `diagnose` group."""

from typing import Annotated, Literal

from pydantic import Field

from vitlab.calibration.settings import counted_from_one
from vitlab.config.fields import Section
from vitlab.training.fields import PositiveInt

_Share = Annotated[float, Field(gt=0, le=1)]
_Layer = Annotated[int, Field(strict=True)]


class DiagnoseConfig(Section):
    before: str | None = Field(None, pattern=r"\S")
    sweep: Literal["before", "after"] = "before"
    images: PositiveInt | None = None
    layer_images: PositiveInt | None = 1000
    train_images: PositiveInt | None = 200
    layers: tuple[_Layer, ...] | None = Field(None, min_length=1)
    shares: tuple[_Share, ...] = Field((1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1), min_length=1)
    examples: PositiveInt = Field(4, le=32)
    hide_weak: float = Field(0, ge=0, lt=1)
    classes: int = Field(10, ge=2, le=40, strict=True)
    class_images: int = Field(10, ge=2, le=100, strict=True)

    def layers_within(self, depth: int) -> set[int]:
        """Counted from 1. The last is always among them."""
        layers = self.layers or range(1, depth)
        return {depth, *(counted_from_one(layer, depth, "diagnose.layers: ") for layer in layers)}
