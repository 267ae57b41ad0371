"""The shapes in which JSON and YAML files hold rows."""

import re
from contextlib import suppress
from typing import Any

from vitlab.benchmarks.records import Record, check_row_count, numbered_records
from vitlab.errors import VitlabError
from vitlab.spaces.dialects import refuse_other_family
from vitlab.spaces.keys import SPACE_KEYS, WRAPPER_KEYS, column_of_rows, describes_architecture, standard_name
from vitlab.spaces.lines import is_canonical
from vitlab.spaces.numerals import without_numpy
from vitlab.storage.documents import parse_document, parse_json

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")


def document_records(text: str, json_only: bool) -> list[Record]:
    """Return the rows of JSON, JSON Lines or YAML. A document that is no collection of rows is one row."""
    numbered = enumerate(text.split("\n"), 1)
    lines = [(index, line) for index, line in numbered if not re.match(r"\s*($|#|//)", line)]
    if len(lines) > 1 and _is_whole_json(lines[0][1]):
        check_row_count(len(lines))
        return [Record(f"line {index}", parse_json(line, index)) for index, line in lines]
    return _rows(parse_document(text, json_only))


def with_inline_mappings(value: Any) -> Any:
    """Return `value` with each dict that is written as text parsed, as in a log or a pandas cell."""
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
        return [Record("", document)] if is_log_tuple else numbered_records(document)
    if not isinstance(document, dict) or not document:
        return [Record("", document)]
    refuse_other_family(document)  # its stages would pass for the rows of a table
    if describes_architecture(document):
        return _from_columns(document) or [Record("", document)]
    if any(standard_name(key) in SPACE_KEYS for key in document) and not _lists(document):
        return [Record("", document)]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _from_split(document["columns"], document["data"])
    if all(isinstance(row, dict) for row in document.values()) and any(map(_is_row, document.values())):
        check_row_count(len(document))
        return [Record(f"entry {key!r}", row) for key, row in document.items()]
    lists = _lists(document)
    if len(lists) > 1:
        raise VitlabError(f"has rows under each of {', '.join(map(str, lists))}; keep one list")
    return numbered_records(document[lists[0]]) if lists else [Record("", document)]


def _is_row(value: Any) -> bool:
    if isinstance(value, str):
        return is_canonical(value)
    return isinstance(value, dict) and describes_architecture(value)


def _lists(document: dict[Any, Any]) -> list[Any]:
    """Return the keys under which a wrapper such as `{"title": …, "results": […]}` has rows."""
    return [key for key, value in document.items() if isinstance(value, list) and any(map(_is_row, value))]


def _from_columns(document: dict[Any, Any]) -> list[Record]:
    """Return the rows of `{column: [cells]}` or `{column: {index: cell}}`; none for one architecture."""
    columns = {
        name: dict(enumerate(cells, 1)) if isinstance(cells, list) else cells
        for name, cells in document.items()
        if isinstance(cells, list | dict)
    }
    if (labels := column_of_rows(columns)) is None:
        return []
    check_row_count(len(labels))
    for name, cells in columns.items():
        if cells.keys() != labels.keys():
            raise VitlabError(f"the column {name} has other rows than the architectures have")
    return [
        Record(f"row {index}", document | {name: cells[index] for name, cells in columns.items()})
        for index in labels
    ]


def _from_split(columns: list[Any], rows: list[Any]) -> list[Record]:
    """Return the rows of `{"columns": […], "data": [[…]]}`, as pandas and W&B write tables."""
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        raise VitlabError("`columns` has the same name twice")
    for place, row in numbered_records(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise VitlabError(f"{place}: needs one value for each of the {len(names)} columns")
    return numbered_records([dict(zip(names, row, strict=True)) for row in rows])
