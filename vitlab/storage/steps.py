"""How a run continues: it saves each finished step as a file, and skips the steps that it finds."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from vitlab.storage.atomic import atomic_file
from vitlab.storage.formats import json_record

Value = TypeVar("Value")
Record = dict[str, Any]
DAMAGED = "is damaged; delete it to repeat that step"


@dataclass(frozen=True)
class Steps:
    """The steps saved in `folder`. A step is a named file that states its format, and is whole or absent.

    Only a job's first process touches the files, and `broadcast` passes what it finds to the others. So every
    process calls `has`, `read` and `once`, in the same order, and waits there for the first one's writes.
    """

    folder: Path
    is_first: bool = True
    broadcast: Callable[[Any], Any] = lambda value: value

    def within(self, name: str) -> "Steps":
        """Return the steps in a subfolder."""
        return replace(self, folder=self.folder / name)

    def path(self, name: str) -> Path:
        return self.folder / name

    def from_first(self, compute: Callable[[], Value]) -> Value:
        """Return, in every process, what `compute` gives in the first."""
        return self.broadcast(compute() if self.is_first else None)

    def has(self, name: str) -> bool:
        return self.from_first(self.path(name).is_file)

    def read(self, name: str, parse: Callable[[Record], Value], version: int = 1) -> Value | None:
        """Return `parse` of a JSON step's values, or None if the step is not saved.

        A format above `version` is refused. So is a file in which `parse` meets a missing or wrong value.
        """

        def parsed() -> Value | None:
            if not self.path(name).is_file():
                return None
            with json_record(self.path(name), version, DAMAGED) as record:
                return parse(record)

        return self.from_first(parsed)

    def write(self, name: str, values: Mapping[str, Any], version: int = 1) -> None:
        """Save plain values as a JSON step."""
        self.save(name, lambda file: file.write(json.dumps({"format": version, **values}).encode()))

    def save(self, name: str, dump: Callable[[BinaryIO], object]) -> None:
        """Save whatever `dump` writes to an open file, such as tensors."""
        if self.is_first:
            with atomic_file(self.path(name)) as file:
                dump(file)

    def once(
        self,
        name: str,
        compute: Callable[[], Mapping[str, Any]],
        parse: Callable[[Record], Value],
        version: int = 1,
    ) -> Value:
        """Return a JSON step, parsed. If it is not saved, every process first runs `compute` for its values.

        The result always comes from the file, so a continued run gets exactly what an undisturbed one does.
        """
        if not self.has(name):
            self.write(name, compute(), version)
        saved: Any = self.read(name, parse, version)
        return saved

    def discard(self, name: str) -> None:
        if self.is_first:
            self.path(name).unlink(missing_ok=True)
