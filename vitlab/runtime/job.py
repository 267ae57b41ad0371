"""One run of one task, as that task sees it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vitlab.runtime.console import RunLog
from vitlab.runtime.run_folder import RunFolder
from vitlab.runtime.tracking import WandbRun
from vitlab.storage.checksums import file_sha256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSpec:
    """Plain values only: the processes of a job receive it as JSON."""

    config: dict[str, Any]
    folder: str
    name: str = "vitlab"
    overrides: list[str] = field(default_factory=list)
    sweep: str | None = None
    sweep_configs: list[dict[str, Any]] = field(default_factory=list)  # of all the sweep's jobs

    @property
    def typed_keys(self) -> set[str]:
        """Those that the command line sets, adds or removes."""
        return {override.lstrip("+~").partition("=")[0] for override in self.overrides}


class Job:
    """A task checks its inputs, then calls `begin`. Nothing is written to its folder before that."""

    def __init__(self, spec: JobSpec, rank: int = 0) -> None:
        self.spec, self.is_main = spec, rank == 0
        self.path = Path(spec.folder)
        self.folder = RunFolder(self.path, spec.config)
        self.inputs: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []
        self.wandb: WandbRun | None = None
        self._log = RunLog()
        self._changeable: set[str] = set()
        self._former: dict[str, str] = {}

    def note(self, *sentences: str) -> None:
        """Tell the user now, and in the report."""
        for sentence in sentences:
            if sentence not in self.notes:
                self.notes.append(sentence)
                log.info("%s", sentence)

    def record_input(
        self, name: str, source: Path | str, *, may_change: bool = False, formerly: str | None = None
    ) -> None:
        """A file that the result depends on, or the checksum of anything else.

        A run continues only with the same inputs, but for those that `may_change`: no saved step read them.
        `formerly` is the checksum that an earlier release recorded for the same input.
        """
        if may_change:
            self._changeable.add(name)
        if formerly:
            self._former[name] = formerly
        is_file = isinstance(source, Path)
        self.inputs[name] = (
            {"path": str(Path(source).resolve()), "sha256": file_sha256(Path(source))}
            if is_file
            else {"sha256": str(source)}
        )

    def begin(self) -> None:
        if not self.is_main:
            return
        binding = {name: source for name, source in self.inputs.items() if name not in self._changeable}
        self.folder.claim(self.spec.overrides, binding, self._former)
        self._log.open(self.path / "run.log")
        if self.folder.resumed:
            log.info("Continuing the unfinished run in %s", self.path)
        settings = self.spec.config["logger"]
        if settings["name"] == "wandb":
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
            )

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
