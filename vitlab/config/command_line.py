"""Arguments as people type them, made fit for Hydra's grammar."""

import os
import re
from collections.abc import Sequence
from typing import NoReturn

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from vitlab.errors import VitlabError
from vitlab.storage.locations import conf_dir

_FLAGS_WITH_VALUE = (
    *("--cfg", "-c", "--package", "-p", "--config-dir", "-cd", "--config-path", "-cp"),
    *("--config-name", "-cn", "--experimental-rerun"),
)
_OVERRIDE = re.compile(r"([+~]*[\w.@/-]+)=(.*)", re.DOTALL)
_NO_NAME = re.compile(r"null|true|false|-?[\d.]+", re.IGNORECASE)
# Their values are text even where Hydra would see a number, a list or a function call.
_PATH_KEY = re.compile(
    r"\+*(arch|(\w+\.)?checkpoint|\w+\.(path|root|reuse|before|sheet)|hydra\.(run|sweep)\.dir)"
)


def tidy_arguments(arguments: Sequence[str]) -> list[str]:
    """The overrides, quoted where they need it, then the flags: Hydra takes overrides only in one run."""
    flags: list[str] = []
    overrides: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        is_flag = argument.startswith("-") or before in _FLAGS_WITH_VALUE
        is_flag |= before in ("--info", "-i") and "=" not in argument
        (flags if is_flag else overrides).append(argument)
    sweep = bool({"-m", "--multirun"} & {*flags}) or "hydra.mode=MULTIRUN" in overrides
    if sweep and not any(override.startswith("hydra.sweep.dir=") for override in overrides):
        # Hydra would ignore the folder that was asked for.
        overrides = [re.sub(r"^hydra\.run\.dir=", "hydra.sweep.dir=", override) for override in overrides]
    return [tidy for override in overrides for tidy in _tidy_override(override, sweep)] + flags


def check_flags(arguments: Sequence[str]) -> None:
    """Refuse a bad flag in one line, where Hydra would print its whole usage."""

    def refuse(message: str) -> NoReturn:
        raise VitlabError(f"{message}; --help lists the keys, and --hydra-help the flags")

    parser = get_args_parser()
    parser.error = refuse  # type: ignore[method-assign]
    parser.parse_args(arguments)


def is_task_override(argument: str) -> bool:
    """Whether an argument changes the job's config, and not Hydra's own."""
    is_override = argument.startswith("~") or _OVERRIDE.fullmatch(argument)
    return bool(is_override) and not re.match(r"-|[+~]*hydra[./]", argument)


def _tidy_override(override: str, sweep: bool) -> list[str]:
    match = _OVERRIDE.fullmatch(override)
    if not match:
        return [override]
    key, value = match.groups()
    if key == "experiment":
        key = "+experiment"
    if key == "supernet" and re.search(r"\.(ya?ml|json)$", value, re.IGNORECASE):
        return ["supernet=file", *_tidy_override(f"supernet.path={value}", sweep)]
    if (conf_dir() / key.lstrip("+")).is_dir() and any(map(_NO_NAME.fullmatch, value.split(","))):
        # Hydra crashes on such an option; as text it is an unknown one, and the valid ones are listed.
        return [f"{key}={','.join(map(_quoted, value.split(',')))}"]
    if key in ("hydra.run.dir", "hydra.sweep.dir"):
        if not value:
            raise VitlabError(f"{key} is empty; name a folder, or leave the key out")
        value = os.path.expanduser(value)  # noqa: PTH111 (the shell leaves a ~ after the = alone)
    is_path = _PATH_KEY.fullmatch(key) and value != "null" and not re.match(r"['\"]|.*\$\{", value)
    if not is_path and _parses(f"{key}={value}"):
        return [f"{key}={value}"]
    values = value.split(",") if sweep and not key.startswith("hydra.") else [value]
    return [f"{key}={','.join(part if part == 'null' else _quoted(part) for part in values)}"]


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True


def _quoted(text: str) -> str:
    """Hydra takes a backslash as an escape only before a quote."""
    return '"' + re.sub(r'(\\*)("|\Z)', lambda match: 2 * match[1] + '\\"' * len(match[2]), text) + '"'
