"""Files of architectures. They live here because they need both `spaces` and `storage`."""

import os
from pathlib import Path

import yaml

from vitlab.benchmarks.delimited import delimited_records
from vitlab.benchmarks.pickled import PICKLE_SUFFIXES, pickled_records
from vitlab.benchmarks.records import Record, check_row_count
from vitlab.benchmarks.structured import JSON_SUFFIXES, YAML_SUFFIXES, document_records, with_inline_mappings
from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.dialects import recognise, to_mapping
from vitlab.spaces.keys import standard_name
from vitlab.spaces.lines import family_prefix, find_tuples, is_canonical
from vitlab.spaces.numerals import shown
from vitlab.storage.atomic import write_text
from vitlab.storage.locations import user_path
from vitlab.storage.places import located
from vitlab.storage.text import read_text


def read_architecture(source: str | Path) -> tuple[Architecture, str]:
    """Return the one architecture in a file, or in `source` itself, and the name of its form."""
    text = str(source)
    if not text.strip():
        raise VitlabError("the architecture is blank; give a file or a canonical line")
    is_inline = family_prefix(text) or find_tuples(text) or text.lstrip().startswith(("{", "("))
    # Unlike Path.exists, this takes a line that is too long for a file name.
    if is_inline and not os.path.exists(text):  # noqa: PTH110
        with located(f"architecture {shown(text)}"):
            return recognise(with_inline_mappings(text))
    path = user_path(text)
    found = _read(path, whole_log=True)
    if len(distinct := {arch for arch, _ in found}) > 1:
        raise VitlabError(f"{path}: holds {len(distinct)} architectures where one is needed")
    return found[0]


def read_architectures(path: Path) -> list[Architecture]:
    """Return every architecture in a list, a table or a file of lines, in order and with repeats."""
    return [arch for arch, _ in _read(path, whole_log=False)]


def write_architecture(path: Path, arch: Architecture) -> None:
    """Write `arch` as YAML, in vitlab's own form."""
    write_text(path, yaml.safe_dump(to_mapping(arch), sort_keys=False, default_flow_style=None, width=4096))


def _read(path: Path, whole_log: bool) -> list[tuple[Architecture, str]]:
    if path.suffix.lower() in PICKLE_SUFFIXES:
        records = pickled_records(path)
    else:
        text = read_text(path)
        with located(path):
            records = _text_records(text, path.suffix.lower(), whole_log)
    if not records:
        raise VitlabError(f"{path}: holds no architecture")
    found = []
    for place, value in records:
        with located(path), located(place):
            found.append(recognise(with_inline_mappings(value)))
    return found


def _text_records(text: str, suffix: str, whole_log: bool) -> list[Record]:
    """Tell a table, a document and plain lines apart. With `whole_log`, other lines may surround a tuple."""
    if suffix not in JSON_SUFFIXES + YAML_SUFFIXES and (rows := delimited_records(text)) is not None:
        return rows
    lines = [
        Record(f"line {index}", content)
        for index, line in enumerate(text.split("\n"), 1)
        if (content := line.partition(" #")[0].strip()) and not content.startswith("#")
    ]
    if suffix in JSON_SUFFIXES or not lines or _is_document([line.value for line in lines], suffix):
        return document_records(text, json_only=suffix in JSON_SUFFIXES)
    joined = "\n".join(line.value for line in lines)
    if whole_log and find_tuples(joined) and not any(is_canonical(line.value) for line in lines):
        return [Record("", joined)]
    check_row_count(len(lines))
    return lines


def _is_document(lines: list[str], suffix: str) -> bool:
    keys = [line.partition(":")[0] for line in lines if ":" in line]
    if lines[0].startswith(("- ", "---")) or any(map(standard_name, keys)):
        # A Python dict on each line, as logs have them, is no YAML.
        return len(lines) == 1 or not all(line.startswith("{") and line.endswith("}") for line in lines)
    if is_canonical(lines[0]) or any(map(find_tuples, lines)):
        return lines[0] == "["
    return suffix in YAML_SUFFIXES or lines[0].startswith(("{", "["))
