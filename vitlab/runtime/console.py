"""Messages go to standard output and the run's log. Standard error is kept for the one line of an error."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import TextIO

_LOG = logging.getLogger("vitlab")


def set_up_console(*, speaks: bool = True) -> None:
    """Send vitlab's log to standard output. `speaks` is false in all but the first of a job's processes."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # ρ and τ must not stop a run on an ASCII terminal
    _LOG.handlers = [_Console(sys.stdout) if speaks else logging.NullHandler()]
    _LOG.setLevel(logging.INFO)
    _LOG.propagate = False
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", module=r"(lightning|torch|torchmetrics|wandb)(\..*)?$")


def discard_output() -> None:
    """Discard standard output, once its reader, such as `head`, has gone.

    Python would otherwise complain as it exits.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Console(logging.StreamHandler[TextIO]):
    """A job goes on when nobody reads its messages."""

    def handleError(self, record: logging.LogRecord) -> None:
        if isinstance(sys.exception(), BrokenPipeError):
            discard_output()
        else:
            super().handleError(record)


class _LogFile(logging.FileHandler):
    """The run's log file. On a full disk it drops lines without an error; the job's own message says why."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


class RunLog(MemoryHandler):
    """Holds a job's messages until its folder is claimed, and from then on writes them there."""

    def __init__(self) -> None:
        super().__init__(capacity=1)

    def open(self, path: Path) -> None:
        file = _LogFile(path, encoding="utf-8", errors="backslashreplace")
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.setTarget(file)

    @contextmanager
    def listening(self) -> Iterator[None]:
        _LOG.addHandler(self)
        try:
            yield
        finally:
            _LOG.removeHandler(self)
            file = self.target
            self.close()
            if file:
                file.close()
