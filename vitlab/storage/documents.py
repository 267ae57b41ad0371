"""YAML and JSON, parsed into plain values. Errors give the line; the caller adds the file."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from vitlab.errors import VitlabError
from vitlab.storage.places import located
from vitlab.storage.text import read_text

MAX_NESTING = 32
MAX_YAML_VALUES = 1_000_000
MAX_JSON_COLLECTIONS = 5_000_000

# Each pattern matches strings first, so that it finds nothing inside one.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|(?://|#).*|/\*[\s\S]*?(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


# PyYAML has its C loader, ten times as fast, only where it was built with libyaml.
class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads numbers as written. YAML 1.1 makes 8 of `010`, 184 of `3:4` and a string of `6e6`."""

    def number(self, node: yaml.ScalarNode) -> int | float | str:
        for kind in (int, float):
            with suppress(ValueError):
                return kind(node.value)
        return str(node.value)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*[eE][-+]?\d+|\d+)$"), list("-+0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_sequence)  # from yaml.dump


def read_document(path: Path) -> Any:
    """Return the plain values in a YAML or JSON file."""
    text = read_text(path)
    with located(path):
        return parse_document(text, json_only=path.suffix.lower() == ".json")


def parse_document(text: str, json_only: bool = False) -> Any:
    """JSON, or else YAML. Read as YAML, broken JSON such as `{"a": 75,3}` would pass: hence `json_only`."""
    if json_only:
        return parse_json(text)
    if text.lstrip().startswith(("{", "[")):
        with suppress(VitlabError):
            return parse_json(text)
    return _parse_yaml(text)


def parse_json(text: str, first_line: int = 1) -> Any:
    """One JSON value, whose text starts on `first_line` of its file. Comments and trailing commas pass."""
    if text.count("{") + text.count("[") > MAX_JSON_COLLECTIONS:
        raise VitlabError(f"has more than the limit of {MAX_JSON_COLLECTIONS:,} lists and objects")
    text = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            # The JSON parser keeps no positions, but YAML's reads the same text and does.
            with suppress(yaml.YAMLError):
                _check_structure(text, first_line)
            raise VitlabError(f"an object from line {first_line} on has the same key twice")
        return mapping

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        cause = error.msg.removesuffix(" at") if text[error.pos :].strip() else "it ends too early"
        raise VitlabError(f"{place}: not valid JSON: {cause}") from error
    except RecursionError as error:
        raise VitlabError(f"is nested more than {MAX_NESTING} levels deep") from error
    except ValueError as error:
        raise VitlabError("holds a number with thousands of digits") from error
    _check_nesting(value)
    return value


def _blanked(match: re.Match[str]) -> str:
    """A string as it is, and spaces for anything else, so that lines and columns stay."""
    return match[1] or re.sub(".", " ", match[0])


def _parse_yaml(text: str) -> Any:
    try:
        _check_structure(text)
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        tabbed = "\t" in "".join(text.split("\n")[line - 1 : line])
        hint = "; indent with spaces, not tabs" if tabbed else ""
        raise VitlabError(f"line {line}: not valid YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, KeyError) as error:  # the last two: a tag that misfits its value
        raise VitlabError(f"not valid YAML: {error}") from error
    if not documents:
        raise VitlabError("is empty apart from comments")
    if len(documents) > 1:
        raise VitlabError(f"holds {len(documents)} YAML documents separated by ---; keep one, or make a list")
    _check_nesting(documents[0])
    return documents[0]


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if level:
        raise VitlabError(f"is nested more than {MAX_NESTING} levels deep")


@dataclass
class _Collection:
    """A list or mapping whose end has not been read yet."""

    anchor: str | None
    is_mapping: bool
    values_before: int
    children: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)


def _check_structure(text: str, first_line: int = 1) -> None:
    """Refuse repeated keys, deep nesting and alias bombs before any value is built."""
    stack = [_Collection(None, False, 0)]
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(text, _Loader):
        line = first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.anchor] = values - closed.values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        parent = stack[-1]
        if isinstance(event, yaml.ScalarEvent) and parent.is_mapping and parent.children % 2 == 0:
            if event.value in parent.key_lines:
                first = parent.key_lines[event.value]
                raise VitlabError(f"line {line}: the key {event.value!r} was already given on line {first}")
            parent.key_lines[event.value] = line
        parent.children += 1
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(event.anchor, isinstance(event, yaml.MappingStartEvent), values))
        is_alias = isinstance(event, yaml.AliasEvent)
        if is_alias and any(collection.anchor == event.anchor for collection in stack):
            raise VitlabError(f"line {line}: the alias *{event.anchor} lies inside what it refers to")
        values += sizes.get(event.anchor, 1) if is_alias else 1
        if len(stack) > MAX_NESTING + 1:
            raise VitlabError(f"line {line}: is nested more than {MAX_NESTING} levels deep")
        if values > MAX_YAML_VALUES:
            raise VitlabError(f"line {line}: more than {MAX_YAML_VALUES:,} values, with aliases expanded")
