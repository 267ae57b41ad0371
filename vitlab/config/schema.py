"""The root config."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from vitlab.config.backbone import BackboneConfig, EvaluateConfig, ExportConfig
from vitlab.config.calibration import CalibrationConfig
from vitlab.config.classify import ClassifyConfig
from vitlab.config.dataset import with_own_source
from vitlab.config.diagnose import DiagnoseConfig
from vitlab.config.fields import Index, Section
from vitlab.config.rankers import LeaderboardConfig, PredictConfig
from vitlab.config.ranking import BenchmarkConfig, ProxyConfig, SupernetConfig
from vitlab.config.running import LoggerConfig, Target, TrainerConfig
from vitlab.config.search import SearchConfig
from vitlab.config.tailor import TailorConfig
from vitlab.config.tasks import TASKS
from vitlab.config.training import ADAMW, COSINE, OptimizerConfig, RecipeConfig, SchedulerConfig
from vitlab.data.source import Source
from vitlab.errors import VitlabError, unknown_name


class TaskConfig(Section):
    name: str

    @field_validator("name")
    @classmethod
    def _check(cls, name: str) -> str:
        if name not in TASKS:
            raise VitlabError(unknown_name("task.name", name, TASKS))
        return name


class Config(Section):
    task: TaskConfig
    supernet: SupernetConfig
    proxy: ProxyConfig
    benchmark: BenchmarkConfig
    leaderboard: LeaderboardConfig
    predict: PredictConfig
    search: SearchConfig
    dataset: Annotated[Source, BeforeValidator(with_own_source)]
    recipe: RecipeConfig
    optimizer: OptimizerConfig = Field(default_factory=ADAMW.copy)
    scheduler: SchedulerConfig = Field(default_factory=COSINE.copy)
    backbone: BackboneConfig
    calibration: CalibrationConfig
    diagnose: DiagnoseConfig
    evaluate: EvaluateConfig
    classify: ClassifyConfig = Field(default_factory=ClassifyConfig)  # type: ignore[arg-type]
    export: ExportConfig
    tailor: TailorConfig = Field(default_factory=TailorConfig)  # type: ignore[arg-type]
    trainer: TrainerConfig
    logger: LoggerConfig
    callbacks: dict[str, Target | None] = Field(default_factory=dict)  # by any name; null removes one
    seed: Index = Field(0, lt=2**32)
    arch: str | None = None
    default_arch: str | None = None
    checkpoint: str | None = None

    @property
    def supernet_weights(self) -> str | None:
        """Return the path of the supernet's weights: `checkpoint`, else `supernet.checkpoint`."""
        return self.checkpoint or self.supernet.checkpoint

    @model_validator(mode="after")
    def _check_arms_train_alike(self) -> Self:
        if self.task.name != "calibrate":
            return self
        if self.trainer.max_time:
            raise VitlabError(
                "trainer.max_time would give a slower arm fewer steps than its control; set recipe.epochs"
            )
        keys = [f"trainer.{name}" for name in self.trainer.given(("gradient_clip_val", "sync_batchnorm"))]
        keys += [f"callbacks.{name}" for name, values in self.callbacks.items() if values]
        keys += [
            key for key, usual in (("optimizer", ADAMW), ("scheduler", COSINE)) if getattr(self, key) != usual
        ]
        keys += ["dataset._target_"] if self.dataset.is_data_module else []
        if keys and self.calibration.reuse:
            raise VitlabError(
                f"calibration.reuse: stored arms do not record {keys[0]}; leave one of them out"
            )
        return self
