"""Sweeps whose launcher, such as submitit, runs each job in another process or on another machine."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from vitlab.errors import VitlabError
from vitlab.runtime.job import JobSpec
from vitlab.storage.atomic import write_json

_planners: list[Callable[[Any], None]] = []  # Hydra builds the callback, so it cannot be handed one


class _Refusal(BaseException):
    """Hydra turns a callback's Exception into a warning, and would submit the jobs all the same."""


class PlanBeforeSubmitting(Callback):
    """Named in conf/config.yaml."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if _planners and config.hydra.runtime.choices["hydra/launcher"] != "basic":
            try:
                _planners[-1](config.hydra)
            except Exception as error:
                raise _Refusal(error) from None


@contextmanager
def planning_before_submission(plan: Callable[[Any], None]) -> Iterator[None]:
    """`plan` gets Hydra's settings before such a launcher starts, and its errors stop the sweep."""
    _planners.append(plan)
    try:
        yield
    except _Refusal as refusal:
        raise refusal.args[0] from refusal.args[0].__cause__
    finally:
        _planners.pop()


class Outcomes:
    """How jobs tell the command that submitted them what became of them."""

    def __init__(self, sweep_folder: Path) -> None:
        self.folder = sweep_folder / ".outcomes"

    def clear(self) -> None:
        for path in self.folder.glob("*.json"):
            path.unlink()

    def write(self, number: int, spec: JobSpec, error: Exception | None) -> None:
        write_json(self.folder / f"{number:06d}.json", {"spec": asdict(spec), "error": error and str(error)})

    def read(self) -> Iterator[tuple[JobSpec, VitlabError | None]]:
        for path in sorted(self.folder.glob("*.json")):
            outcome = json.loads(path.read_text(encoding="utf-8"))
            yield JobSpec(**outcome["spec"]), outcome["error"] and VitlabError(outcome["error"])
