"""Hydra makes a job's folder before bad input can be refused. This takes such folders away again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

SWEEP_FILE = "multirun.yaml"  # Hydra writes it before the first job
_new_folders: list[Path] = []  # outer ones first; Hydra builds the callback, so it cannot be handed a list


class NoteNewFolders(Callback):
    """A Hydra callback, named in conf/config.yaml, that records which output folders are new.

    It looks before Hydra makes anything, so a user's own folders stay.
    """

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        _note(config.hydra.run)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _note(config.hydra.sweep)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        """Record the folder of a sweep's job. It exists by now, and is Hydra's own if it is empty."""
        if config.hydra.mode.name == "MULTIRUN":
            _new_folders.append(Path(config.hydra.runtime.output_dir))


def _note(section: DictConfig) -> None:
    with suppress(OSError, OmegaConfBaseException):  # Hydra meets the same error next, and raises it
        folder = Path(str(section.dir)).absolute()
        _new_folders.extend(path for path in [*reversed(folder.parents), folder] if not path.exists())


@contextmanager
def leaving_no_empty_folders() -> Iterator[None]:
    try:
        yield
    finally:
        while _new_folders:
            folder = _new_folders.pop()
            with suppress(OSError):
                if [path.name for path in folder.iterdir()] == [SWEEP_FILE]:
                    (folder / SWEEP_FILE).unlink()
                folder.rmdir()
