"""YAML and JSON, parsed into plain values."""

import io
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import rapidjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from vitlab.errors import VitlabError
from vitlab.storage.places import located
from vitlab.storage.text import read_text

MAX_NESTING = 32
MAX_YAML_CHARACTERS = 4_000_000
MAX_JSON_COLLECTIONS = 5_000_000
MAX_VALUES_PER_CHARACTER = 100  # YAML's aliases can make a short text stand for billions of values


class _Constructor(SafeConstructor):
    """Keeps dates as text, and reads the tuples that `yaml.dump` writes."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_scalar)
_Constructor.add_constructor("tag:yaml.org,2002:python/tuple", SafeConstructor.construct_yaml_seq)


class _Decoder(rapidjson.Decoder):
    """Refuses a key that an object has twice."""

    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError("the object that ends here has the same key twice")
        return mapping


_decode = _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)


def read_document(path: Path) -> Any:
    """Return the plain values in a YAML or JSON file."""
    text = read_text(path)
    with located(path):
        return parse_document(text, json_only=path.suffix.lower() == ".json")


def parse_document(text: str, json_only: bool = False) -> Any:
    """Parse JSON, or else YAML. `json_only` keeps broken JSON such as `{"a": 75,3}` from passing as YAML."""
    text = text.replace("\u00a0", " ")  # examples copied from a web page have no-break spaces
    if json_only:
        return parse_json(text)
    with suppress(VitlabError):
        return parse_json(text)
    return _parse_yaml(text)


def parse_json(text: str, first_line: int = 1) -> Any:
    """Parse one JSON value that starts on `first_line` of its file. Comments and trailing commas pass."""
    if text.count("{") + text.count("[") > MAX_JSON_COLLECTIONS:
        raise VitlabError(f"has more than the limit of {MAX_JSON_COLLECTIONS:,} lists and objects")
    stream = io.StringIO(text)
    # Handed one line at a time, the parser stops on the line of an error.
    by_line: Any = SimpleNamespace(read=lambda _: stream.readline())
    try:
        value = _decode(by_line)
    except (ValueError, RecursionError) as error:
        line = first_line + text.count("\n", 0, max(stream.tell() - 1, 0))
        raise VitlabError(f"line {line}: not valid JSON: {error}") from error
    _check_size(value, len(text))
    return value


def _parse_yaml(text: str) -> Any:
    """Parse YAML 1.2. PyYAML reads version 1.1, which makes 8 of `010`, 184 of `3:4` and text of `6e6`."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise VitlabError(f"is past YAML's limit of {MAX_YAML_CHARACTERS:,} characters; use JSON or CSV")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        documents = [document for document in yaml.load_all(text) if document is not None]
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        hint = "; indent with spaces, not tabs" if "\t" in "".join(text.split("\n")[line - 1 : line]) else ""
        raise VitlabError(f"line {line}: not valid YAML: {error.problem}{hint}") from error
    except (YAMLError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise VitlabError(f"not valid YAML: {error}") from error
    if not documents:
        raise VitlabError("is empty apart from comments")
    if len(documents) > 1:
        raise VitlabError(f"holds {len(documents)} YAML documents separated by ---; keep one, or make a list")
    _check_size(documents[0], len(text))
    return documents[0]


def _check_size(value: Any, characters: int) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        parents = [parent for parent in level if isinstance(parent, dict | list)]
        if not parents:
            return
        if sum(map(len, parents)) > MAX_VALUES_PER_CHARACTER * characters:
            raise VitlabError("holds too many values with its aliases expanded")
        level = [child for each in parents for child in (each.values() if isinstance(each, dict) else each)]
    raise VitlabError(f"is nested more than {MAX_NESTING} levels deep")
