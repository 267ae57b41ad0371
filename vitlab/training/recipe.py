"""How a network is trained. Free of torch, so that a config can be checked at once."""

from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vitlab.errors import VitlabError
from vitlab.models.model_spec import CheckedSize
from vitlab.training.fields import PositiveInt, Settings

_Position = Annotated[int, Field(strict=True)]


def require_peft() -> None:
    if find_spec("peft") is None:
        raise VitlabError("recipe.tune=lora needs peft; install it with pip install 'vitlab[lora]'")


class Distillation(Settings):
    """The teacher's logits have the share `logit_weight` of the loss, and the labels the rest.

    Student block `blocks[i]` also learns from teacher stage `stages[i]`, at `weight`. -1 is the last.
    """

    blocks: tuple[_Position, ...] = (0, 6, 11)
    stages: tuple[_Position, ...] = (-3, -2, -1)
    weight: float = Field(2.5, ge=0)
    logit_weight: float = Field(0, ge=0, le=1)
    temperature: float = Field(2, gt=0)
    teacher_size: CheckedSize | None = 32  # None: the teacher's own

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.blocks) != len(self.stages):
            raise ValueError("blocks and stages are pairs, so they need the same length")
        if not self.blocks and not self.logit_weight:
            raise ValueError("without blocks and with logit_weight=0, nothing is learnt from the teacher")
        return self


class Recipe(Settings):
    """The length, rates, regularisation and augmentation of training. The defaults are ViT-Bench's."""

    img_size: CheckedSize | None = None  # None: the next, else the network's own
    default_img_size: PositiveInt | None = Field(None, le=4096)  # not for an arch, or a non-square model
    keep: Literal["best", "last"] = "last"  # which epoch's weights; the best is that on validation images
    epochs: PositiveInt = 300
    warmup_epochs: float = Field(20, ge=0)
    steps_per_epoch: PositiveInt | None = None  # None: all the images
    batch_size: PositiveInt = 128  # of one optimiser step, over all processes
    device_batch_size: PositiveInt = 128  # the most that one process passes through the network at once

    tune: Literal["all", "lora", "norm"] = "all"  # what learns beside the head
    lora_rank: PositiveInt = Field(8, le=1024)

    lr: float = Field(5e-4, gt=0)
    lr_batch_size: PositiveInt | None = None  # the batch that `lr` is meant for; None: any
    pretrained_lr_scale: float = Field(1, gt=0)  # the share of the rate for weights that start trained
    warmup_lr: float = Field(5e-7, ge=0)
    min_lr: float = Field(5e-6, ge=0)
    weight_decay: float = Field(0.05, ge=0)
    drop_path: float = Field(0.1, ge=0, lt=1)

    min_crop: float = Field(0.08, gt=0, le=1)
    flip: float = Field(0.5, ge=0, le=1)
    shift: float = Field(0, ge=0, le=0.5)  # the most, as a share of the shorter side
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
