"""How jobs that a launcher runs elsewhere tell the command that submitted them what became of them."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from vitlab.errors import VitlabError
from vitlab.runtime.job import JobSpec
from vitlab.storage.atomic import write_json


class Outcomes:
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
