"""How a network is trained. Free of torch, so that a config can be checked at once."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Positive = Annotated[int, Field(ge=1, strict=True)]
_Position = Annotated[int, Field(strict=True)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Distillation(_Settings):
    """Student block `blocks[i]` learns from teacher stage `stages[i]`. -1 is the last of either."""

    blocks: tuple[_Position, ...] = Field((0, 6, 11), min_length=1)
    stages: tuple[_Position, ...] = Field((-3, -2, -1), min_length=1)
    weight: float = Field(2.5, ge=0)
    teacher_size: _Positive = Field(32, le=4096)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.blocks) != len(self.stages):
            raise ValueError("blocks and stages are pairs, so they need the same length")
        return self


class Recipe(_Settings):
    """AdamW with a linear warm-up and a cosine decay. The defaults are ViT-Bench's vanilla recipe."""

    img_size: _Positive | None = Field(None, le=4096)  # None: the network's own
    epochs: _Positive = 300
    warmup_epochs: float = Field(20, ge=0)
    steps_per_epoch: _Positive | None = None  # None: all the images
    batch_size: _Positive = 128  # of one optimiser step, over all processes
    device_batch_size: _Positive = 128  # the most that one process passes through the network at once

    lr: float = Field(5e-4, gt=0)
    lr_batch_size: _Positive | None = None  # the batch that `lr` is meant for; None: any
    warmup_lr: float = Field(5e-7, ge=0)
    min_lr: float = Field(5e-6, ge=0)
    weight_decay: float = Field(0.05, ge=0)
    drop_path: float = Field(0.1, ge=0, lt=1)

    min_crop: float = Field(0.08, gt=0, le=1)
    flip: float = Field(0.5, ge=0, le=1)
    auto_augment: str | None = "rand-m9-mstd0.5-inc1"
    erasing: float = Field(0.25, ge=0, le=1)
    repeats: _Positive = Field(1, le=64)
    mixup: float = Field(0, ge=0)
    cutmix: float = Field(0, ge=0)
    label_smoothing: float = Field(0, ge=0, lt=1)

    distillation: Distillation | None = None

    @property
    def peak_lr(self) -> float:
        return self.lr * self.batch_size / (self.lr_batch_size or self.batch_size)
