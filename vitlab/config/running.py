"""Schemas of the `trainer`, `logger` and `callbacks` groups."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vitlab.config.fields import Index, Section
from vitlab.config.instantiation import TARGET
from vitlab.training.fields import PositiveInt

# Lightning's arguments that reach every Trainer, and those that reach only one that trains a network.
GENERAL_ARGUMENTS = ("strategy", "deterministic", "benchmark", "profiler", "enable_progress_bar")
TRAINING_ARGUMENTS = (
    *("gradient_clip_val", "gradient_clip_algorithm", "sync_batchnorm", "detect_anomaly"),
    *("min_epochs", "min_steps", "max_time", "num_sanity_val_steps", "reload_dataloaders_every_n_epochs"),
    *("log_every_n_steps", "enable_model_summary", "enable_autolog_hparams"),
)
_SHORT_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}


def _with_target(values: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(values.get(TARGET), str):
        raise ValueError(f"needs {TARGET}, the dotted name of a class")
    return values


Target = Annotated[dict[str, Any], AfterValidator(_with_target)]
_SPELT_OUT = BeforeValidator(lambda value: _SHORT_PRECISIONS.get(str(value), value))
Precision = Annotated[Literal["auto", "32-true", "bf16-mixed", "16-mixed"], _SPELT_OUT]
ScoringPrecision = Annotated[Literal["auto", "32-true", "bf16-mixed"], _SPELT_OUT]


def _without_mps(value: Any) -> Any:
    if value == "mps":
        raise ValueError("Apple's GPU lacks the float64 that scores and figures need; use auto or cpu")
    return value


class TrainerConfig(Section):
    accelerator: Annotated[Literal["auto", "cpu", "gpu", "cuda"], BeforeValidator(_without_mps)] = "auto"
    devices: PositiveInt | Literal["auto", -1] | list[Index] = Field(1)
    precision: Precision = "auto"
    compile: bool = False
    workers: Index | None = Field(None, le=256)

    # Lightning's other strategies start processes of their own, or split the weights that a run saves.
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] | None = None
    deterministic: bool | Literal["warn"] | None = None
    benchmark: bool | None = None
    profiler: Literal["simple", "advanced", "pytorch"] | Target | None = None
    enable_progress_bar: bool | None = None

    gradient_clip_val: float | None = Field(None, ge=0)
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    sync_batchnorm: bool | None = None
    detect_anomaly: bool | None = None
    min_epochs: Index | None = None
    min_steps: Index | None = None
    max_time: str | dict[str, int] | None = None
    num_sanity_val_steps: int | None = Field(None, ge=-1)
    reload_dataloaders_every_n_epochs: Index | None = None
    log_every_n_steps: Index | None = None
    enable_model_summary: bool | None = None
    enable_autolog_hparams: bool | None = None

    def given(self, names: tuple[str, ...]) -> dict[str, Any]:
        """Return those of the arguments `names` that the user set."""
        return self.model_dump(include=set(names), exclude_none=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gradient_clip_algorithm and not self.gradient_clip_val:
            raise ValueError("gradient_clip_algorithm does nothing without trainer.gradient_clip_val")
        return self


class LoggerConfig(Section):
    """One of vitlab's own, or with `_target_` any Lightning logger, whose keys are then in `custom`."""

    name: Literal["wandb", "csv", "none", "custom"]
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: list[str] = Field(default_factory=list)
    mode: Literal["online", "offline"] | None = None
    custom: Target | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_target_aside(cls, values: Any) -> Any:
        return (
            {"name": "custom", "custom": values} if isinstance(values, dict) and TARGET in values else values
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.name == "custom") != (self.custom is not None):
            raise ValueError(f"a logger of your own needs {TARGET}, the dotted name of its class")
        return self
