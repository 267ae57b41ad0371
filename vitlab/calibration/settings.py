"""How a model is calibrated. Free of torch, so that a config can be checked at once.

Layers are counted from 1, as in the paper.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from vitlab.errors import VitlabError
from vitlab.models.model_spec import MAX_FEEDBACK_CHANNELS, FeedbackModes
from vitlab.training.fields import PositiveInt, Settings


def counted_from_one(layer: int, depth: int, key: str) -> int:
    """A negative `layer` counts from the end. An error starts with `key`."""
    if not 1 <= abs(layer) <= depth:
        raise VitlabError(
            f"{key}{layer} is out of range, as the model has {depth} layers; "
            f"valid choices: 1 to {depth}, or -1 to -{depth} from the end"
        )
    return layer % (depth + 1)


class BaselineSettings(Settings):
    epochs: int = Field(default=0, ge=0, strict=True)  # 0: the model as it is given
    lr: float = Field(default=1e-5, gt=0)
    head_lr: float = Field(default=1e-3, gt=0)


class TokenSettings(Settings):
    first_layer: PositiveInt = 3
    count: PositiveInt = 3
    layers: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)  # in place of the two above
    modes: FeedbackModes = "both"
    channels: PositiveInt = Field(default=64, le=MAX_FEEDBACK_CHANNELS)
    lr: float = Field(default=5e-4, gt=0)  # of the new parameters
    detach: bool = True  # no gradient through the first pass

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layers is not None and len(set(self.layers)) < len(self.layers):
            raise ValueError("layers names a layer twice")
        return self

    def layers_within(self, depth: int) -> tuple[int, ...]:
        if self.layers is not None:
            last, stated = max(self.layers), f"layers={list(self.layers)}"
        else:
            last = self.first_layer + self.count - 1
            stated = f"first_layer={self.first_layer} with count={self.count}"
        if last > depth:
            raise VitlabError(
                f"calibration.token.{stated} reaches layer {last}, but the model has {depth}; "
                f"valid choices: layers from 1 to {depth}, such as calibration.token.layers=[{depth}]"
            )
        return tuple(sorted(self.layers or range(self.first_layer, last + 1)))


class DimensionSettings(Settings):
    layer: int = Field(default=-1, strict=True)  # this block's output; negative numbers count from the end
    method: Literal["lrp", "gradient"] = "lrp"
    images: PositiveInt = 100  # for each class
    confidence: float = Field(default=0.9, ge=0, le=1)
    rule: Literal["top", "mean"] = "top"
    keep: float = Field(default=0.4, gt=0, le=1)  # the share of dimensions under the rule `top`
    weight: float = Field(default=1, ge=0)  # the paper's λ

    def layer_within(self, depth: int) -> int:
        return counted_from_one(self.layer, depth, "calibration.dim.layer=")


class FoldBackSettings(Settings):
    temperature: float = Field(default=2, gt=0)
    weight: float = Field(default=1, ge=0)  # of the error in the vector that the head reads


Extra = Literal["random_masks", "no_mask", "fold_back"]


class Calibration(Settings):
    stages: Literal["token", "dim", "all"] = "all"
    extras: tuple[Extra, ...] = ()  # further arms
    head_lr: float | None = Field(default=None, gt=0)  # in every stage and control; None: the backbone's
    baseline: BaselineSettings = BaselineSettings()
    token: TokenSettings = TokenSettings()
    dim: DimensionSettings = DimensionSettings()
    fold_back: FoldBackSettings = FoldBackSettings()
