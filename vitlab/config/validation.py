"""Plain values to a checked config, or to one line that says what is wrong."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_type_hints

from pydantic import ValidationError

from vitlab.config.schema import Config
from vitlab.errors import VitlabError, unknown_name

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def parse_config(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        first = next((problem for problem in problems if problem["type"] in _UNKNOWN_KEY), problems[0])
        path, siblings = _key_path(first["loc"])
        key = ".".join(path)
        if first["type"] in _UNKNOWN_KEY:
            raise VitlabError(unknown_key(path, siblings)) from error
        if first["type"] == "missing":
            raise VitlabError(f"{key} is missing") from error
        # A key with several allowed types has one problem for each.
        causes = [_cause(problem["msg"]) for problem in problems if _key_path(problem["loc"])[0] == path]
        raise VitlabError(f"{key}={first['input']!r}: {'; or '.join(dict.fromkeys(causes))}") from error


def unknown_key(path: Sequence[str], siblings: Sequence[str]) -> str:
    parent = "".join(f"{part}." for part in path[:-1])
    return unknown_name("key", ".".join(path), [parent + name for name in siblings])


def _cause(message: str) -> str:
    return re.sub(r"^(Input |Value error, )", "", message)


def _key_path(location: Sequence[int | str]) -> tuple[list[str], list[str]]:
    """The config key within one of pydantic's locations, and the valid names at its level."""
    path: list[str] = []
    names: list[str] = []
    section: Any = Config
    for part in map(str, location):
        if section is None:
            break
        names = list(getattr(section, "model_fields", None) or section.__dataclass_fields__)
        path.append(part)
        hint = get_type_hints(section).get(part)
        nested = [kind for kind in (hint, *get_args(hint)) if _is_section(kind)]
        section = nested[0] if nested else None
    return path, names


def _is_section(kind: Any) -> bool:
    return hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__")
