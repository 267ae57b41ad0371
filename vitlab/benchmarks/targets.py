"""The accuracy columns of a table: their names, the choice of one, and its values."""

import re
from collections.abc import Iterator
from typing import Any

from vitlab.benchmarks.records import Record
from vitlab.data.notes import listed
from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.keys import folded
from vitlab.spaces.numerals import is_blank, number, shown

# Of home-made tables, OoD-ViT-NAS and ViT-Bench.
DEFAULT_TARGETS = ("accuracy", "clean", "c100_kd_acc")

_NOT_ACCURACIES = {"params", "flops", "macs", "trial", "unnamed0"}


def measurements(cells: dict[Any, Any]) -> dict[str, Any]:
    """Return the cells that could be accuracies, by name. Nested ones get flat names."""
    found: dict[str, Any] = {}
    seen = set()
    for keys, cell in _leaves(cells, ()):
        name = _name(keys)
        if folded(name) in seen:
            raise VitlabError(f"has two values for {name}")
        seen.add(folded(name))
        if name and folded(name) not in _NOT_ACCURACIES:
            found[name] = cell
    return found


def choose_target(rows: list[dict[str, Any]], target: str | None, *, may_be_blank: bool = False) -> str:
    """Return the table's own name for `target`, or for the default one."""
    names = {folded(name): name for row in rows for name in row}
    filled = {folded(name) for row in rows for name, cell in row.items() if not is_blank(cell)}
    valid = [name for key, name in names.items() if key in filled]
    wanted = [name for name in ([target] if target else DEFAULT_TARGETS) if folded(name) in names]
    if wanted and (may_be_blank or folded(wanted[0]) in filled):
        return names[folded(wanted[0])]
    if not valid:
        raise VitlabError(f"has no accuracies: the column {target or 'accuracy'} is missing or blank")
    if target and not wanted:
        raise VitlabError(unknown_name("benchmark.target", target, valid))
    cause = f"the column {wanted[0]} is blank" if wanted else "has no column accuracy"
    raise VitlabError(f"{cause}; set benchmark.target to one of: {', '.join(valid)}")


def accuracy(target: str, cell: Any) -> float:
    """Return the number in a cell such as `75.3`, `75,3` or `75.3%`."""
    value = number(target, cell.strip().strip("%") if isinstance(cell, str) else cell)
    if not 0 <= value <= 100:
        raise VitlabError(f"{target} must be from 0 to 100, not {shown(cell)}; leave a missing one blank")
    return float(value)


def check_one_unit(target: str, cells: list[Record]) -> None:
    """Refuse a column in which some cells may be fractions while others are percentages."""
    values = [accuracy(target, cell.value) for cell in cells]
    percent = [
        (value, cell) for value, cell in zip(values, cells, strict=True) if value > 1 or _has_sign(cell)
    ]
    if not percent:
        return
    highest, example = max(percent, key=lambda pair: pair[0])
    # Near chance, 0.9 beside 2.5 is a percentage too: as a fraction it would be over ten times the best.
    doubtful = [
        cell.place
        for value, cell in zip(values, cells, strict=True)
        if 0 < value <= 1 and not _has_sign(cell) and (highest >= 10 * value or _has_sign(example))
    ]
    if doubtful:
        raise VitlabError(
            f"{listed(doubtful, 10)}: {target} looks like a fraction, but {example.place} has "
            f"{shown(example.value)}; use one unit, or write a small percentage with its sign, as 0.9%"
        )


def _has_sign(cell: Record) -> bool:
    return "%" in str(cell.value)


def target_notes(target: str, cells: list[Record]) -> list[str]:
    """Return remarks on the column as a whole."""
    notes = []
    if cells and all(accuracy(target, cell.value) <= 1 and not _has_sign(cell) for cell in cells):
        notes.append(
            f"No value of {target} is above 1, so they look like fractions. They are kept as written."
        )
    if target == "imagenet_super_acc":
        notes.append(
            "imagenet_super_acc reflects a flaw of ViT-Bench's supernet, in which all networks of width 240 "
            "score about 71 and the rest about 75. Keep it out of averages."
        )
    return notes


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, (*keys, str(key)))
    else:
        yield keys, value


def _name(keys: tuple[str, ...]) -> str:
    """Return a nested cell's flat name, such as `gaussian_noise_2`. Severity 1 has no number."""
    if len(keys) > 1 and folded(keys[0]) == "performance":
        if "corruption" in map(folded, keys) and keys[-1] == "1":
            keys = keys[:-1]
        keys = tuple(key for key in keys[1:] if folded(key) not in ("imagenet", "corruption")) or keys[-1:]
    return re.sub(r"[\W_]+", "_", "_".join(keys).casefold()).strip("_")
