"""Reading vitlab's own files, each of which states the version of its format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError


def refuse_newer(path: Path, found: int, known: int) -> None:
    if found > known:
        raise VitlabError(f"{path}: has format {found}, from a newer vitlab; upgrade to open it")


@contextmanager
def json_record(path: Path, known: int, damage: str) -> Iterator[dict[str, Any]]:
    """The file's content. If it is unreadable, or the block finds a part amiss, the error says `damage`."""
    try:
        record = dict(json.loads(path.read_bytes()))
        refuse_newer(path, record["format"], known)
        yield record
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise VitlabError(f"{path}: {damage}") from error
