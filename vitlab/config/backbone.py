"""Schemas of the `backbone`, `evaluate` and `export` groups."""

from typing import Literal

from pydantic import Field

from vitlab.config.fields import Section
from vitlab.spaces.architecture import MAX_IMAGE_SIZE
from vitlab.training.fields import PositiveInt


class BackboneConfig(Section):
    name: str | None = Field(None, min_length=1)
    pretrained: bool = True
    img_size: PositiveInt | None = Field(None, le=MAX_IMAGE_SIZE)


class EvaluateConfig(Section):
    split: Literal["auto", "train", "val", "test"] = "auto"
    batch_size: PositiveInt = 64


class ExportConfig(Section):
    onnx: bool = True
