"""A table's row, whatever file it came from."""

from typing import Any, NamedTuple

from vitlab.errors import VitlabError

MAX_ROWS = 1_000_000


class Record(NamedTuple):
    """One row, and where a message should say that it is."""

    place: str
    value: Any


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise VitlabError(f"has {count:,} rows, and the limit is {MAX_ROWS:,}")


def numbered_records(rows: list[Any]) -> list[Record]:
    check_row_count(len(rows))
    return [Record(f"entry {index}", row) for index, row in enumerate(rows, 1)]
