"""The progress bar of a job."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from tqdm import tqdm


class Progress:
    """A bar on standard output, which appears once there is something to do."""

    def __init__(self, description: str, unit: str) -> None:
        self.description, self.unit = description, unit
        self._bar: Any = None

    def show(self, done: int, total: int) -> None:
        if not total:
            return
        if self._bar is None:
            pause = 0.1 if sys.stdout.isatty() else 10  # a log file needs few updates
            style = {"desc": self.description, "unit": self.unit, "file": sys.stdout, "mininterval": pause}
            self._bar = tqdm(total=total, initial=done, **style)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def beside_progress() -> AbstractContextManager[None]:
    """Return a context in which a message gets a line of its own, above any bar."""
    return tqdm.external_write_mode(sys.stdout)
