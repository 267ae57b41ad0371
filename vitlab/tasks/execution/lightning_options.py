"""The user's Trainer arguments, callbacks and logger, built from the config for one job."""

from pathlib import Path
from typing import Any

from vitlab.config.instantiation import instantiate
from vitlab.config.running import GENERAL_ARGUMENTS, TRAINING_ARGUMENTS
from vitlab.config.schema import Config
from vitlab.runtime.job import Job


class ConfiguredOptions:
    """The `LightningOptions` of a config. Lightning is imported only where the config names an object."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def arguments(self, trains: bool) -> dict[str, Any]:
        names = GENERAL_ARGUMENTS + TRAINING_ARGUMENTS if trains else GENERAL_ARGUMENTS
        arguments = self.config.trainer.given(names)
        if isinstance(arguments.get("profiler"), dict):
            from lightning.pytorch.profilers import Profiler

            arguments["profiler"] = instantiate("trainer.profiler", arguments["profiler"], Profiler)
        return arguments

    def callbacks(self) -> dict[str, Any]:
        chosen = {name: values for name, values in self.config.callbacks.items() if values}
        if not chosen:
            return {}
        from lightning import Callback

        return {name: instantiate(f"callbacks.{name}", values, Callback) for name, values in chosen.items()}

    def logger(self, folder: Path) -> Any:
        if self.config.logger.custom is None:
            return None
        from lightning.pytorch.loggers import Logger

        return instantiate("logger", self.config.logger.custom, Logger, save_dir=str(folder))


def record_callbacks(job: Job) -> None:
    """Build the callbacks once, so that a bad one is refused early, and record the code of the user's own."""
    if not (callbacks := job.lightning.callbacks()):
        return
    from vitlab.runtime import callback_checks as checks

    checks.refuse_unsupported(callbacks)
    if not checks.may_log_more(callbacks):
        searches = job.spec.config["task"]["name"] == "search"
        checks.check_monitors(
            callbacks, checks.SEARCH_VALUES if searches else checks.VALIDATION_VALUES + checks.TRAINING_VALUES
        )
    for name, callback in callbacks.items():
        job.record_code(f"callback {name}", type(callback))
