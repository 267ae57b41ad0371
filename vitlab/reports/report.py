"""What a task hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from vitlab.reports.tables import Table


@dataclass(frozen=True)
class Picture:
    """A figure that is drawn when its `png` is first read, so that a run's numbers need not wait for it."""

    draw: Callable[[], bytes]
    caption: str

    @cached_property
    def png(self) -> bytes:
        return self.draw()


class Series(NamedTuple):
    label: str
    values: Sequence[float]


@dataclass(frozen=True)
class Tile:
    jpeg: bytes
    lines: Sequence[str]  # under it; the first stands out


@dataclass(frozen=True)
class Gallery:
    title: str
    legend: str
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Report:
    title: str
    metrics: Mapping[str, float | int | None]  # None: undefined
    tables: Sequence[Table] = ()  # shown in the terminal and on the page
    conclusions: Sequence[str] = ()  # the closing lines
    csv_files: Mapping[str, Table] = field(default_factory=dict)  # by file name, without the suffix
    pictures: Mapping[str, Picture] = field(default_factory=dict)  # likewise
    galleries: Sequence[Gallery] = ()  # on the page only, and never sent to a logger
    details: Mapping[str, Any] = field(default_factory=dict)  # facts for result.json that are no numbers
    is_final: bool = True  # if not, the run waits for its user, and the same folder can continue it
