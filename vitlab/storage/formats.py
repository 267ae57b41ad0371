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
    """Yield a JSON file's content.

    If it is unreadable, or the block meets a missing or wrong value, raise an error that says `damage`.
    """
    try:
        record = dict(json.loads(path.read_bytes()))
        refuse_newer(path, record["format"], known)
        yield record
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise VitlabError(f"{path}: {damage}") from error
