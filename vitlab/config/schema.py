"""The root config."""

from typing import Literal

from pydantic import Field

from vitlab.config.fields import Index, Section
from vitlab.config.ranking import BenchmarkConfig, ProxyConfig, SupernetConfig
from vitlab.config.running import LoggerConfig, TrainerConfig
from vitlab.data.source import Source


class TaskConfig(Section):
    name: Literal["proxy"]  # a module of vitlab.tasks


class Config(Section):
    task: TaskConfig
    supernet: SupernetConfig
    proxy: ProxyConfig
    benchmark: BenchmarkConfig
    dataset: Source
    trainer: TrainerConfig
    logger: LoggerConfig
    seed: Index = Field(0, lt=2**32)
    arch: str | None = None
