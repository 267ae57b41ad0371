"""How a model is calibrated and diagnosed. Free of torch, so that a config can be checked at once.

Layers are counted from 1, as in the paper.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vitlab.errors import VitlabError
from vitlab.models.model_spec import MAX_FEEDBACK_CHANNELS, FeedbackModes
from vitlab.training.fields import PositiveInt, Settings


def counted_from_one(layer: int, depth: int, key: str) -> int:
    """Return `layer` as a number from 1; a negative one counts from the end. An error starts with `key`."""
    if not 1 <= abs(layer) <= depth:
        raise VitlabError(
            f"{key}{layer} is out of range, as the model has {depth} layers; "
            f"valid choices: 1 to {depth}, or -1 to -{depth} from the end"
        )
    return layer % (depth + 1)


class BaselineSettings(Settings):
    epochs: int = Field(default=0, ge=0, strict=True)  # 0: the model as it is given
    warmup_epochs: float | None = Field(default=None, ge=0)  # None: the recipe's
    lr: float = Field(default=1e-5, gt=0)
    head_lr: float | None = Field(default=1e-3, gt=0)  # None: `lr`
    ridge_head: bool = False  # a new head starts as a ridge regression, and not at random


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


class MaskControlSettings(Settings):
    weight: float | None = Field(default=None, ge=0)  # its own λ; None: that of `dim`


class FoldBackSettings(Settings):
    temperature: float = Field(default=2, gt=0)
    weight: float = Field(default=1, ge=0)  # of the error in the vector that the head reads


class MixupSettings(Settings):
    alpha: float = Field(default=0.2, gt=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)


class SelfDistillationSettings(Settings):
    temperature: float = Field(default=2, gt=0)
    weight: float = Field(default=1, ge=0)  # beside the cross-entropy


class AveragingSettings(Settings):
    lr_scale: float = Field(default=1, gt=0)  # of all its rates: an average bears higher ones


Extra = Literal["random_masks", "no_mask", "fold_back", "mixup", "self_distillation", "averaging"]


class Calibration(Settings):
    stages: Literal["token", "dim", "all"] = "all"
    extras: tuple[Extra, ...] = ()  # further arms
    head_lr: float | None = Field(default=None, gt=0)  # in every stage and control; None: the backbone's
    layer_decay: float = Field(default=1, gt=0, le=1)  # each block's rate as a share of the next one's
    scale_lr: bool = False  # lower the rates for a backbone whose weights are small
    baseline: BaselineSettings = BaselineSettings()
    token: TokenSettings = TokenSettings()
    dim: DimensionSettings = DimensionSettings()
    random_masks: MaskControlSettings = MaskControlSettings()
    no_mask: MaskControlSettings = MaskControlSettings()
    fold_back: FoldBackSettings = FoldBackSettings()
    mixup: MixupSettings = MixupSettings()
    self_distillation: SelfDistillationSettings = SelfDistillationSettings()
    averaging: AveragingSettings = AveragingSettings()


_Share = Annotated[float, Field(gt=0, le=1)]
_Layer = Annotated[int, Field(strict=True)]


class DiagnosisSettings(Settings):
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
        """Return the layers to look at, counted from 1. The last is always among them."""
        layers = self.layers or range(1, depth)
        return {depth, *(counted_from_one(layer, depth, "diagnose.layers: ") for layer in layers)}
