"""Schemas of the `backbone`, `evaluate` and `export` groups."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from vitlab.config.fields import Section
from vitlab.models.model_spec import Activation, CheckedSize, for_each_channel
from vitlab.training.fields import PositiveInt

# Pixels run from 0 to 1, so values for pixels up to 255 are refused.
Mean = Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], BeforeValidator(for_each_channel)]
Deviation = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], BeforeValidator(for_each_channel)]
# Hydra reads the name of a Sequential's child as a number.
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda names: list(map(str, names if isinstance(names, list) else [names]))),
]


class BackboneConfig(Section):
    name: str | None = Field(None, min_length=1)
    pretrained: bool = True
    img_size: CheckedSize | None = None
    mean: Mean | None = None
    std: Deviation | None = None
    crop_pct: float | None = Field(None, gt=0, le=2)
    weights: str = Field("auto", min_length=1)
    num_heads: PositiveInt | None = None
    head: Names | None = None
    head_activation: Activation | None = None

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Return the overrides of a model's preprocessing. None keeps the model's own."""
        return {"mean": self.mean, "std": self.std, "crop_pct": self.crop_pct}


class EvaluateConfig(Section):
    split: Literal["auto", "train", "val", "test"] = "auto"
    batch_size: PositiveInt = 64


class ExportConfig(Section):
    format: Literal["vitlab", "onnx", "torch.export", "timm", "transformers"] = "vitlab"
    onnx: bool = True
    pixels: bool = False
    classes: tuple[str, ...] | str | None = None
