"""The rows of a table, and the shapes in which JSON, YAML and `.pth` files hold them."""

import io
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from vitlab.errors import VitlabError
from vitlab.spaces.keys import WRAPPER_KEYS, describes_architecture, standard_name
from vitlab.spaces.numerals import without_numpy
from vitlab.storage.documents import parse_document, parse_json
from vitlab.storage.places import located
from vitlab.storage.text import read_bytes

PICKLE_SUFFIXES = (".pth", ".pt")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")
MAX_ROWS = 1_000_000


class Record(NamedTuple):
    """One row, and where a message should say that it is."""

    place: str
    value: Any
    is_short: bool = False  # a line of a CSV file with fewer cells than the header


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise VitlabError(f"has {count:,} rows, and the limit is {MAX_ROWS:,}")


def pickled_records(path: Path) -> list[Record]:
    """The rows of a file in ViT-Bench's format."""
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
        return _numbered([plain(row) for row in rows])


def document_records(text: str, json_only: bool) -> list[Record]:
    """The rows of JSON, JSON Lines or YAML. A document that is no collection of rows is one row."""
    numbered = enumerate(text.split("\n"), 1)
    lines = [(index, line) for index, line in numbered if not re.match(r"\s*($|#|//)", line)]
    if len(lines) > 1 and _is_whole_json(lines[0][1]):
        check_row_count(len(lines))
        return [Record(f"line {index}", parse_json(line, index)) for index, line in lines]
    return _rows(parse_document(text, json_only))


def with_inline_mappings(value: Any) -> Any:
    """`value`, with a dict wherever text spells one, as in a log's line or a cell that pandas wrote."""
    if isinstance(value, dict):
        return {
            key: with_inline_mappings(cell) if standard_name(key) in WRAPPER_KEYS else cell
            for key, cell in value.items()
        }
    if isinstance(value, str) and (mapping := re.fullmatch(r"[^{}]*(\{.*\})\s*", value, re.DOTALL)):
        return parse_document(without_numpy(mapping[1]))
    return value


def _is_whole_json(line: str) -> bool:
    with suppress(VitlabError):
        parse_json(line)
        return True
    return False


def _rows(document: Any) -> list[Record]:
    if isinstance(document, list):
        is_log_tuple = document and isinstance(document[0], int | float)
        return [Record("", document)] if is_log_tuple else _numbered(document)
    if not isinstance(document, dict) or not document:
        return [Record("", document)]
    if describes_architecture(document):
        return _from_columns(document) or [Record("", document)]
    if any(standard_name(key) in ("search_space", "supernet") for key in document) and not _lists(document):
        return [Record("", document)]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _from_split(document["columns"], document["data"])
    if all(isinstance(row, dict) for row in document.values()) and any(map(_is_row, document.values())):
        check_row_count(len(document))
        return [Record(f"entry {key!r}", row) for key, row in document.items()]
    lists = _lists(document)
    if len(lists) > 1:
        raise VitlabError(f"has rows under each of {', '.join(map(str, lists))}; keep one list")
    return _numbered(document[lists[0]]) if lists else [Record("", document)]


def _is_row(value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith(("autoformer:", "pit:"))
    return isinstance(value, dict) and describes_architecture(value)


def _lists(document: dict[Any, Any]) -> list[Any]:
    """The keys under which a wrapper such as `{"title": …, "results": […]}` has rows."""
    return [key for key, value in document.items() if isinstance(value, list) and any(map(_is_row, value))]


def _numbered(rows: list[Any]) -> list[Record]:
    check_row_count(len(rows))
    return [Record(f"entry {index}", row) for index, row in enumerate(rows, 1)]


def _from_columns(document: dict[Any, Any]) -> list[Record]:
    """The rows of `{column: [cells]}` or pandas' `{column: {index: cell}}`; none for one architecture."""
    columns = {
        name: dict(enumerate(cells, 1)) if isinstance(cells, list) else cells
        for name, cells in document.items()
        if isinstance(cells, list | dict)
    }
    # One architecture's num_heads are numbers, where a column of them has a list or text in each row.
    telling = [cells for name, cells in columns.items() if standard_name(name) in ("num_heads", "arch")]
    if not telling or any(map(standard_name, telling[0])) or all(map(_is_number, telling[0].values())):
        return []
    check_row_count(len(telling[0]))
    for name, cells in columns.items():
        if cells.keys() != telling[0].keys():
            raise VitlabError(f"the column {name} has other rows than the architectures have")
    return [
        Record(f"row {index}", document | {name: cells[index] for name, cells in columns.items()})
        for index in telling[0]
    ]


def _is_number(value: Any) -> bool:
    return not isinstance(value, list | dict | str) or str(value).replace(".", "").strip().isdigit()


def _from_split(columns: list[Any], rows: list[Any]) -> list[Record]:
    """The rows of `{"columns": […], "data": [[…]]}`, as pandas and W&B write tables."""
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        raise VitlabError("`columns` has the same name twice")
    for place, row, _ in _numbered(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise VitlabError(f"{place}: needs one value for each of the {len(names)} columns")
    return _numbered([dict(zip(names, row, strict=True)) for row in rows])
