"""The root config."""

from typing import Literal

from pydantic import Field

from vitlab.config.backbone import BackboneConfig, EvaluateConfig, ExportConfig
from vitlab.config.calibration import CalibrationConfig
from vitlab.config.diagnose import DiagnoseConfig
from vitlab.config.fields import Index, Section
from vitlab.config.rankers import LeaderboardConfig, PredictConfig
from vitlab.config.ranking import BenchmarkConfig, ProxyConfig, SupernetConfig
from vitlab.config.running import LoggerConfig, TrainerConfig
from vitlab.config.search import SearchConfig
from vitlab.config.training import RecipeConfig
from vitlab.data.source import Source


class TaskConfig(Section):
    """Each name is a module of `vitlab.tasks`."""

    name: Literal[
        "proxy",
        "collapse",
        "leaderboard",
        "predict",
        "search",
        "inspect",
        "retrain",
        "transfer",
        "distill",
        "supernet_train",
        "benchmark_build",
        "evaluate",
        "export",
        "calibrate",
        "diagnose",
    ]


class Config(Section):
    task: TaskConfig
    supernet: SupernetConfig
    proxy: ProxyConfig
    benchmark: BenchmarkConfig
    leaderboard: LeaderboardConfig
    predict: PredictConfig
    search: SearchConfig
    dataset: Source
    recipe: RecipeConfig
    backbone: BackboneConfig
    calibration: CalibrationConfig
    diagnose: DiagnoseConfig
    evaluate: EvaluateConfig
    export: ExportConfig
    trainer: TrainerConfig
    logger: LoggerConfig
    seed: Index = Field(0, lt=2**32)
    arch: str | None = None
    default_arch: str | None = None
    checkpoint: str | None = None

    @property
    def supernet_weights(self) -> str | None:
        """Where a task runs slices of a supernet, either key may name its weights."""
        return self.checkpoint or self.supernet.checkpoint
