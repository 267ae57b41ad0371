"""A disk cache of numbers, by row and column, that any number of jobs may share.

Each write adds one file, named after its own checksum and never changed. So writers need no lock, a
killed job loses only its last write, and a damaged file is noticed and dropped.
"""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError
from vitlab.storage.atomic import write_bytes
from vitlab.storage.checksums import value_sha256

CACHE_FORMAT = 1
log = logging.getLogger(__name__)


class NumberCache:
    """Stores numbers by row and column between runs.

    `context` holds everything, besides row and column, that the numbers depend on. `warns=False` is for
    numbers that are so cheap that a cache which cannot be written is not worth a message.
    """

    def __init__(self, root: Path, context: Mapping[str, Any], *, warns: bool = True) -> None:
        self.folder = root / value_sha256({"format": CACHE_FORMAT, **context})[:32]
        self._writable, self._warns = True, warns
        self._inner: dict[str, NumberCache] = {}

    def within(self, context: Mapping[str, Any]) -> "NumberCache":
        """Return the cache of numbers that depend on `context` too, such as a kind of device."""
        key = value_sha256(context)
        if key not in self._inner:
            self._inner[key] = NumberCache(self.folder, context)
        return self._inner[key]

    def rows(self, columns: Sequence[str] | None = None) -> dict[str, dict[str, float]]:
        """Return each row's numbers. With `columns`, only those, and only of rows that have them all."""
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for path in sorted(self.folder.glob("*.json")):
            entry = self._intact(path)
            for column, numbers in entry.get("columns", {}).items():
                if columns is None or column in columns:
                    for row, number in zip(entry["rows"], numbers, strict=True):
                        found[row][column] = number
        return {row: cells for row, cells in found.items() if cells.keys() >= {*(columns or ())}}

    def write(self, rows: Sequence[str], columns: Mapping[str, Sequence[float]]) -> None:
        """Add numbers. A cache that cannot be written costs time later, so it is no error."""
        content = json.dumps({"rows": rows, "columns": columns}).encode()
        try:
            if self._writable:
                write_bytes(self.folder / f"{hashlib.sha256(content).hexdigest()}.json", content)
        except VitlabError as error:
            self._writable = False
            if self._warns:
                log.warning("Going on without the cache (set VITLAB_CACHE to move it): %s", error)

    @staticmethod
    def _intact(path: Path) -> dict[str, Any]:
        with suppress(OSError):
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() == path.stem:
                return dict(json.loads(content))
            log.warning("Dropped a damaged cache entry: %s", path)
            path.unlink()
        return {}
