"""How a network is trained. Free of torch, so that a config can be checked at once."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vitlab.training.fields import PositiveInt, Settings

_Position = Annotated[int, Field(strict=True)]


class Distillation(Settings):
    """Student block `blocks[i]` learns from teacher stage `stages[i]`. -1 is the last of either."""

    blocks: tuple[_Position, ...] = Field((0, 6, 11), min_length=1)
    stages: tuple[_Position, ...] = Field((-3, -2, -1), min_length=1)
    weight: float = Field(2.5, ge=0)
    teacher_size: PositiveInt = Field(32, le=4096)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.blocks) != len(self.stages):
            raise ValueError("blocks and stages are pairs, so they need the same length")
        return self


class Recipe(Settings):
    """AdamW with a linear warm-up and a cosine decay. The defaults are ViT-Bench's vanilla recipe."""

    img_size: PositiveInt | None = Field(None, le=4096)  # None: the next, else the network's own
    default_img_size: PositiveInt | None = Field(None, le=4096)  # never replaces an architecture's own
    keep: Literal["best", "last"] = "best"  # which epoch's weights; the best is that on validation images
    epochs: PositiveInt = 300
    warmup_epochs: float = Field(20, ge=0)
    steps_per_epoch: PositiveInt | None = None  # None: all the images
    batch_size: PositiveInt = 128  # of one optimiser step, over all processes
    device_batch_size: PositiveInt = 128  # the most that one process passes through the network at once

    lr: float = Field(5e-4, gt=0)
    lr_batch_size: PositiveInt | None = None  # the batch that `lr` is meant for; None: any
    pretrained_lr_scale: float = Field(1, gt=0)  # the share of the rate for weights that start trained
    warmup_lr: float = Field(5e-7, ge=0)
    min_lr: float = Field(5e-6, ge=0)
    weight_decay: float = Field(0.05, ge=0)
    drop_path: float = Field(0.1, ge=0, lt=1)

    min_crop: float = Field(0.08, gt=0, le=1)
    flip: float = Field(0.5, ge=0, le=1)
    auto_augment: str | None = "rand-m9-mstd0.5-inc1"
    erasing: float = Field(0.25, ge=0, le=1)
    repeats: PositiveInt = Field(1, le=64)
    mixup: float = Field(0, ge=0)
    cutmix: float = Field(0, ge=0)
    label_smoothing: float = Field(0, ge=0, lt=1)

    distillation: Distillation | None = None

    @property
    def peak_lr(self) -> float:
        return self.lr * self.batch_size / (self.lr_batch_size or self.batch_size)
