"""One run of one task, as that task sees it."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from vitlab.runtime.console import RunLog
from vitlab.runtime.run_folder import LOG_FILE, RunFolder
from vitlab.runtime.tracking import WandbRun
from vitlab.storage.checksums import file_sha256

_LIBRARIES = ("lightning", "torch", "torchvision", "timm")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSpec:
    """A job's config and folder. It has plain values only, since the job's processes receive it as JSON."""

    config: dict[str, Any]
    folder: str
    name: str = "vitlab"
    overrides: list[str] = field(default_factory=list)
    sweep: str | None = None
    sweep_configs: list[dict[str, Any]] = field(default_factory=list)  # of all the sweep's jobs
    file_keys: list[str] = field(default_factory=list)  # those that the user's own config files set
    written_keys: list[str] = field(default_factory=list)  # those that stand in these files' own text

    @property
    def typed_keys(self) -> set[str]:
        """The keys that the command line sets, adds or removes."""
        return {override.lstrip("+~").partition("=")[0] for override in self.overrides}

    @property
    def stated_keys(self) -> set[str]:
        """The keys that the user typed, or wrote in a config file of their own.

        `file_keys` would also hold what such a file inherits, and would lack a key set to its default.
        """
        return self.typed_keys | set(self.written_keys)


class LightningOptions(Protocol):
    """What the user gives to a job's Trainers."""

    def arguments(self, trains: bool) -> dict[str, Any]:
        """Return the arguments for a Trainer that trains a network, or for any other."""

    def callbacks(self) -> dict[str, Any]:
        """Return new callbacks, by their names in the config."""

    def logger(self, folder: Path) -> Any:
        """Return a new Lightning logger, or None where the logger is one of vitlab's own."""


class AlreadyFinished(BaseException):
    """Ends a task at `Job.begin`: the stored result holds. It is no error, so no task's handler takes it."""


class Job:
    """A task checks and records its inputs, then calls `begin`. Nothing is written to its folder before."""

    def __init__(
        self,
        spec: JobSpec,
        rank: int,
        lightning: LightningOptions,
        check_config: Callable[[dict[str, Any]], object],
        result: Mapping[str, Any] | None = None,
    ) -> None:
        """`check_config` refuses the record of another run. `result` is given if this one has finished."""
        self.spec, self.is_main, self.lightning, self.result = spec, rank == 0, lightning, result
        self.rank, self.path = rank, Path(spec.folder)
        self.folder = RunFolder(self.path, spec.config)
        self.inputs: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []
        self.wandb: WandbRun | None = None
        self.logger: Any = None  # the Lightning logger that the config names with _target_
        self.device: str | None = None
        self._check_config = check_config
        self._log = RunLog()
        self._changeable: set[str] = set()

    def say_device(self, device: str) -> None:
        """Print where the job runs, unless that has been said."""
        if self.device is None:
            self.device = device
            log.info("Device: %s", device)

    def note(self, *sentences: str) -> None:
        """Tell the user now, and in the report."""
        for sentence in sentences:
            if sentence not in self.notes:
                self.notes.append(sentence)
                log.info("%s", sentence)

    def record_input(self, name: str, source: Path | str, *, may_change: bool = False) -> None:
        """Record, before `begin`, a file that the result depends on, or the checksum of anything else.

        An unfinished run continues only with the same inputs, except those that `may_change` because no saved
        step read them. A finished run is reprinted only if all are the same.
        """
        if may_change:
            self._changeable.add(name)
        is_file = isinstance(source, Path)
        self.inputs[name] = (
            {"path": str(Path(source).resolve()), "sha256": file_sha256(Path(source))}
            if is_file
            else {"sha256": str(source)}
        )

    def record_code(self, name: str, definition: Any) -> None:
        """Record the file of a user's class or function, so that an edit does not reprint an old result."""
        if definition.__module__.partition(".")[0] not in _LIBRARIES:
            self.record_input(name, Path(inspect.getfile(definition)), may_change=True)

    def begin(self) -> None:
        """Claim the folder and start logging. A finished run ends here, once its inputs are compared."""
        if self.result is not None:
            self.folder.check_inputs(self.result.get("provenance", {}).get("inputs", {}), self.inputs)
            raise AlreadyFinished
        if self.is_main:
            self._claim()
        self.logger = self.lightning.logger(self.path)

    def _claim(self) -> None:
        binding = {name: source for name, source in self.inputs.items() if name not in self._changeable}
        self.folder.claim(
            binding, self._check_config, overrides=self.spec.overrides, file_keys=self.spec.file_keys
        )
        self._log.open(self.path / LOG_FILE)
        if self.folder.resumed:
            log.info("Continuing the unfinished run in %s", self.path)
        settings = self.spec.config["logger"]
        if settings.get("name") == "wandb" and "_target_" not in settings:
            self.wandb = WandbRun(
                self.path,
                self.spec.config,
                name=self.spec.name,
                job_type=self.spec.config["task"]["name"],
                group=_text(settings.get("group")) or self.spec.sweep,
                project=_text(settings.get("project")),
                entity=_text(settings.get("entity")),
                tags=[str(tag) for tag in settings.get("tags", ())] or None,
                mode=settings.get("mode"),
                resumed=self.folder.resumed,
            )
            if any(self.spec.config.get("callbacks", {}).values()):  # they may log through `wandb.run`
                self.wandb.wait()

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        if self.wandb:
            self.wandb.log_metrics(metrics)

    @contextmanager
    def running(self) -> Iterator[None]:
        failed = True
        with self._log.listening():
            try:
                yield
                failed = False
            finally:
                self.folder.release()
                if self.wandb:
                    self.wandb.finish(failed)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
