"""Schemas of the `trainer` and `logger` groups."""

from typing import Literal

from pydantic import Field

from vitlab.config.fields import Index, Section
from vitlab.training.fields import PositiveInt


class TrainerConfig(Section):
    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    devices: PositiveInt | Literal["auto", -1] | list[Index] = Field(1)
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    compile: bool = False
    workers: Index | None = Field(None, le=256)


class LoggerConfig(Section):
    name: Literal["wandb", "csv", "none"]
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: list[str] = Field(default_factory=list)
    mode: Literal["online", "offline"] | None = None
