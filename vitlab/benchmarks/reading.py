"""Accuracy tables, published or home-made."""

import re
from pathlib import Path
from statistics import fmean
from typing import Any

from vitlab.benchmarks.delimited import delimited_records, missing_header
from vitlab.benchmarks.pickled import PICKLE_SUFFIXES, pickled_records
from vitlab.benchmarks.records import Record
from vitlab.benchmarks.structured import JSON_SUFFIXES, YAML_SUFFIXES, document_records, with_inline_mappings
from vitlab.benchmarks.table import AccuracyTable
from vitlab.benchmarks.targets import accuracy, check_one_unit, choose_target, measurements, target_notes
from vitlab.data.notes import listed
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.dialects import parse_architecture
from vitlab.spaces.keys import folded, has_blank_gene, is_structural, standard_name
from vitlab.spaces.numerals import is_blank, shown
from vitlab.storage.places import located
from vitlab.storage.text import read_text

_TOTALS = ("total", "sum", "mean", "average", "median")


def read_table(path: Path, target: str | None = None, *, keep_unmeasured: bool = False) -> AccuracyTable:
    """Return the table in `path`, with the accuracies of the column `target` or of the usual one.

    With `keep_unmeasured`, a row whose accuracy is blank is kept apart, and all rows may be such.
    """
    records = _read_records(path)
    with located(path):
        return _build(records, target, keep_unmeasured)


def _read_records(path: Path) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in PICKLE_SUFFIXES:
        return pickled_records(path)
    text = read_text(path)
    with located(path):
        is_json = text.lstrip().startswith(("{", "["))
        is_yaml = suffix in YAML_SUFFIXES and re.search(r"(?m)^( *- |data:)", text)
        records = None if is_yaml or (is_json and '":' in text) else delimited_records(text)
        if records is not None:
            return records
        if is_json or suffix in JSON_SUFFIXES + YAML_SUFFIXES:
            return document_records(text, json_only=suffix not in YAML_SUFFIXES)
        raise VitlabError(missing_header(text))


def _build(records: list[Record], target: str | None, keep_unmeasured: bool) -> AccuracyTable:
    records = [record for record in records if record.value not in (None, {})]
    if not records:
        raise VitlabError("has no rows")
    rows = []
    for place, row in records:
        with located(place):
            if not isinstance(row, dict):
                raise VitlabError(f"a row needs an architecture and an accuracy by name, not {shown(row)}")
            rows.append(
                measurements({key: cell for key, cell in row.items() if not is_structural(key, cell)})
            )
    target = choose_target(rows, target, may_be_blank=keep_unmeasured)

    values: dict[Architecture, list[float]] = {}
    places: dict[Architecture, str] = {}
    cells: list[Record] = []
    dropped: list[str] = []
    for (place, row), measured in zip(records, rows, strict=True):
        cell = next((cell for name, cell in measured.items() if folded(name) == folded(target)), None)
        with located(place):
            arch = None if is_blank(cell) and not keep_unmeasured else _architecture(row)
            if arch is None:
                dropped.append(place)
                continue
            places.setdefault(arch, place)
            if arch.family != (first := next(iter(places))).family:
                raise VitlabError(f"is {arch.family} but {places[first]} is {first.family}; keep one family")
            if not is_blank(cell):
                values.setdefault(arch, []).append(accuracy(target, cell))
                cells.append(Record(place, cell))
    if not places:
        raise VitlabError(f"no row has both an architecture and a value of {target}")

    check_one_unit(target, cells)

    notes = []
    if dropped:
        blank = "architecture" if keep_unmeasured else f"architecture or {target}"
        notes.append(f"Dropped {len(dropped)} of {len(records)} rows for a blank {blank}: {listed(dropped)}.")
    if repeated := [len(found) for found in values.values() if len(found) > 1]:
        notes.append(f"Averaged {sum(repeated)} rows that repeat an architecture into {len(repeated)}.")
    notes += target_notes(target, cells)
    means, unmeasured = tuple(map(fmean, values.values())), tuple(a for a in places if a not in values)
    return AccuracyTable(tuple(values), means, target, tuple(notes), unmeasured)


def _architecture(row: dict[Any, Any]) -> Architecture | None:
    """Return the architecture in a row, or None for a row of totals or one with a blank gene."""
    cells = {key: cell for key, cell in row.items() if is_structural(key, cell) or not standard_name(key)}
    try:
        return parse_architecture(with_inline_mappings(cells))
    except VitlabError:
        if has_blank_gene(cells) or folded(str(next(iter(row.values())))) in _TOTALS:
            return None
        raise
