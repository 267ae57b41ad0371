"""How a model is calibrated. Free of torch, so that a config can be checked at once.

Layers are counted from 1, as in the paper.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vitlab.errors import VitlabError

_Positive = Annotated[int, Field(ge=1, strict=True)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BaselineSettings(_Settings):
    epochs: int = Field(default=0, ge=0, strict=True)  # 0: the model as it is given
    lr: float = Field(default=1e-5, gt=0)
    head_lr: float = Field(default=1e-3, gt=0)


class TokenSettings(_Settings):
    first_layer: _Positive = 3
    count: _Positive = 3
    layers: tuple[_Positive, ...] | None = Field(default=None, min_length=1)  # in place of the two above
    modes: Literal["both", "attention", "values"] = "both"
    channels: _Positive = Field(default=64, le=4096)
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


class DimensionSettings(_Settings):
    layer: int = Field(
        default=-1, strict=True
    )  # the output of this block; negative numbers count from the end
    method: Literal["lrp", "gradient"] = "lrp"
    images: _Positive = 100  # for each class
    confidence: float = Field(default=0.9, ge=0, le=1)
    rule: Literal["top", "mean"] = "top"
    keep: float = Field(default=0.4, gt=0, le=1)  # the share of dimensions under the rule `top`
    weight: float = Field(default=1, ge=0)  # the paper's λ

    def layer_within(self, depth: int) -> int:
        if not 1 <= abs(self.layer) <= depth:
            raise VitlabError(
                f"calibration.dim.layer={self.layer} is out of range, as the model has {depth} layers; "
                f"valid choices: 1 to {depth}, or -1 to -{depth} from the end"
            )
        return self.layer if self.layer > 0 else depth + 1 + self.layer


class FoldBackSettings(_Settings):
    temperature: float = Field(default=2, gt=0)
    weight: float = Field(default=1, ge=0)  # of the error in the vector that the head reads


Extra = Literal["random_masks", "no_mask", "fold_back"]


class Calibration(_Settings):
    stages: Literal["token", "dim", "all"] = "all"
    extras: tuple[Extra, ...] = ()  # further arms
    head_lr: float | None = Field(default=None, gt=0)  # in every stage and control; None: the backbone's
    baseline: BaselineSettings = BaselineSettings()
    token: TokenSettings = TokenSettings()
    dim: DimensionSettings = DimensionSettings()
    fold_back: FoldBackSettings = FoldBackSettings()
