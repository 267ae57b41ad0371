"""The rows of a `.pth` file."""

import io
import warnings
from pathlib import Path
from typing import Any

from vitlab.benchmarks.records import Record, numbered_records
from vitlab.errors import VitlabError
from vitlab.storage.places import located
from vitlab.storage.text import read_bytes

PICKLE_SUFFIXES = (".pth", ".pt")


def pickled_records(path: Path) -> list[Record]:
    """Return the rows of a file in ViT-Bench's format."""
    content = read_bytes(path)
    import torch  # takes seconds, which no other format should cost

    try:
        with warnings.catch_warnings(action="ignore"):
            rows = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file fails with nearly any type
        raise VitlabError(
            f"{path}: is damaged, or holds objects that are unsafe to load; a table has only lists, dicts, "
            "text and numbers"
        ) from error
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise VitlabError(f"{path}: is no ViT-Bench table, which is a list of dicts that each have an `arch`")

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(entry) for key, entry in value.items()}
        return value.tolist() if isinstance(value, torch.Tensor) else value

    with located(path):
        return numbered_records([plain(row) for row in rows])
