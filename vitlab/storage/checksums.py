"""SHA-256 of files and of plain values."""

import hashlib
import json
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise VitlabError(f"{path}: cannot be read: {error.strerror or error}") from error


def value_sha256(value: Any) -> str:
    """Return the checksum of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
