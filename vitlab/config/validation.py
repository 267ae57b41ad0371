"""Plain values to a checked config, or to one line that says what is wrong."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from vitlab.config.keys import flattened
from vitlab.config.running import TrainerConfig
from vitlab.config.schema import Config
from vitlab.config.usual_names import what_to_write_instead
from vitlab.errors import VitlabError, unknown_name

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def parse_config(values: Mapping[str, Any]) -> Config:
    for key in flattened(values):
        refuse_usual_name(key)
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
        causes = [_cause(problem) for problem in problems if _key_path(problem["loc"])[0] == path]
        given = "" if isinstance(first["input"], dict) else f"={first['input']!r}"
        raise VitlabError(f"{key}{given}: {'; or '.join(dict.fromkeys(causes))}") from error


def refuse_usual_name(key: str) -> None:
    """Refuse a key known from Lightning, such as `data.batch_size`, with the key to set here."""
    group, _, name = key.partition(".")
    if group == "trainer":
        is_known = name.partition(".")[0] in TrainerConfig.model_fields
    else:
        is_known = group in (*Config.model_fields, "hydra")
    if not is_known and (advice := what_to_write_instead(key)):
        raise VitlabError(f"{key} is not a key of vitlab: {advice}")


def unknown_key(path: Sequence[str], siblings: Sequence[str]) -> str:
    parent, key = "".join(f"{part}." for part in path[:-1]), ".".join(path)
    message = unknown_name("key", key, [parent + name for name in siblings])
    advice = what_to_write_instead(key) if path[0] == "dataset" else None
    return f"{message}; or {advice}" if advice else message


def _cause(problem: Mapping[str, Any]) -> str:
    """Return a validator's own sentence, or else pydantic's."""
    return str(problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"])


def _key_path(location: Sequence[int | str]) -> tuple[list[str], list[str]]:
    """Return the config key within one of pydantic's locations, and the valid names at its level."""
    path: list[str] = []
    names: list[str] = []
    section: Any = Config
    for part in map(str, location):
        if section is None:
            break
        names = list(getattr(section, "model_fields", None) or section.__dataclass_fields__)
        path.append(part)
        hint = get_type_hints(section).get(part)
        if get_origin(hint) is dict:  # its keys are the user's own names
            path += map(str, location[len(path) : len(path) + 1])
            break
        nested = [kind for kind in (hint, *get_args(hint)) if _is_section(kind)]
        section = nested[0] if nested else None
    return path, names


def _is_section(kind: Any) -> bool:
    return hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__")
