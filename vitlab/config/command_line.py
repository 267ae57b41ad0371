"""Arguments as people type them, made fit for Hydra's grammar."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import NoReturn

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from vitlab.config.experiments import default_choices
from vitlab.config.validation import refuse_usual_name
from vitlab.errors import VitlabError

_SWITCHES = "--help -h --hydra-help --version --resolve --run -r --shell-completion -sc"
_FLAGS_WITH_VALUE = "--cfg -c --package -p --config-dir -cd --config-path -cp --config-name -cn"
_OVERRIDE = re.compile(r"([+~]*)([\w.@/-]+)=(.*)", re.DOTALL)
_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
# Their values are text even where Hydra would see a number, a list or a function call.
_PATH_KEY = re.compile(r"arch|(\w+\.)?checkpoint|\w+\.(path|root|reuse|before|sheet)|hydra\.(run|sweep)\.dir")


class _Parser(argparse.ArgumentParser):
    """Knows Hydra's flags, and refuses another in one line."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("overrides", nargs="*")
        self.add_argument("--multirun", "-m", action="store_true")
        self.add_argument("--info", "-i", nargs="?")
        self.add_argument(*_SWITCHES.split(), action="store_true")
        for flag in _FLAGS_WITH_VALUE.split():
            self.add_argument(flag)

    def error(self, message: str) -> NoReturn:
        raise VitlabError(f"{message}; --help lists the keys, and --hydra-help the flags")


def tidy_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the overrides, quoted where they need it, and then the flags: Hydra cannot mix the two."""
    parsed = _Parser().parse_intermixed_args(arguments)
    overrides, flags = parsed.overrides, [item for item in arguments if item not in parsed.overrides]
    sweep = parsed.multirun or "hydra.mode=MULTIRUN" in overrides
    if sweep and not any(override.startswith("hydra.sweep.dir=") for override in overrides):
        # Hydra would ignore the folder that was asked for.
        overrides = [re.sub(r"^hydra\.run\.dir=", "hydra.sweep.dir=", override) for override in overrides]
    return [tidy for override in overrides for tidy in _tidy_override(override, sweep)] + flags


def is_task_override(argument: str) -> bool:
    """Return whether an argument changes the job's config, and not Hydra's own."""
    is_override = argument.startswith("~") or _OVERRIDE.fullmatch(argument)
    return bool(is_override) and not re.match(r"-|[+~]*hydra[./]", argument)


def lists_several_values(argument: str) -> bool:
    return _parses(argument) and OverridesParser.create().parse_override(argument).is_sweep_override()


def _tidy_override(override: str, sweep: bool) -> list[str]:
    match = _OVERRIDE.fullmatch(override)
    if not match:
        return [override]
    prefix, key, value = match.groups()
    refuse_usual_name(key)
    if key == "supernet" and re.search(r"\.(ya?ml|json)$", value, re.IGNORECASE):
        return ["supernet=file", *_tidy_override(f"supernet.path={value}", sweep)]
    if key == "experiment":
        prefix = prefix or "+"
    if key.startswith(("trainer.", "optimizer.", "scheduler.")) and prefix != "~":
        prefix = "++"  # their files do not list every argument; the schema or the class refuses a wrong one
    if key in _FOLDER_KEYS:
        if not value:
            raise VitlabError(f"{key} is empty; name a folder, or leave the key out")
        value = os.path.expanduser(value)  # noqa: PTH111 (the shell leaves a ~ after the = alone)
    # Hydra crashes on an option that is no text; quoted, it is an unknown one.
    if re.search(r"(^|,)(null|true|false|-?[\d.]+)(,|$)", value, re.IGNORECASE) and _is_group(key):
        return [f"{prefix}{key}={','.join(map(_quoted, value.split(',')))}"]
    is_path = _PATH_KEY.fullmatch(key) and value != "null" and not re.match(r"['\"]|.*\$\{", value)
    if is_path or not _parses(f"{key}={value}"):
        parts = value.split(",") if sweep and key not in _FOLDER_KEYS else [value]
        value = ",".join(part if part == "null" else _quoted(part) for part in parts)
    return [f"{prefix}{key}={value}"]


def _is_group(key: str) -> bool:
    return key == "experiment" or key in default_choices()


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True


def _quoted(text: str) -> str:
    """Return `text` as a quoted Hydra value. Hydra takes a backslash as an escape only before a quote."""
    return '"' + re.sub(r'(\\*)("|\Z)', lambda match: 2 * match[1] + ('\\"' if match[2] else ""), text) + '"'
