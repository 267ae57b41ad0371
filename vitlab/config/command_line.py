"""Arguments as people type them, made fit for Hydra's grammar."""

import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

_FLAGS_WITH_VALUE = (
    *("--cfg", "-c", "--package", "-p", "--config-dir", "-cd", "--config-path", "-cp"),
    *("--config-name", "-cn", "--experimental-rerun"),
)
_OVERRIDE = re.compile(r"([+~]*[\w.@/-]+)=(.*)", re.DOTALL)
# Their values are text even where Hydra would see a number, a list or a function call.
_PATH_KEY = re.compile(r"\+*(arch|(\w+\.)?checkpoint|\w+\.(path|root)|hydra\.(run|sweep)\.dir)")


def tidy_arguments(arguments: Sequence[str]) -> list[str]:
    """The overrides, quoted where they need it, then the flags: Hydra takes overrides only in one run."""
    flags: list[str] = []
    overrides: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        is_flag = argument.startswith("-") or before in _FLAGS_WITH_VALUE
        is_flag |= before in ("--info", "-i") and "=" not in argument
        (flags if is_flag else overrides).append(argument)
    sweep = bool({"-m", "--multirun"} & {*flags}) or "hydra.mode=MULTIRUN" in overrides
    return [tidy for override in overrides for tidy in _tidy_override(override, sweep)] + flags


def _tidy_override(override: str, sweep: bool) -> list[str]:
    match = _OVERRIDE.fullmatch(override)
    if not match:
        return [override]
    key, value = match.groups()
    if key == "experiment":
        key = "+experiment"
    if key == "supernet" and re.search(r"\.(ya?ml|json)$", value, re.IGNORECASE):
        return ["supernet=file", *_tidy_override(f"supernet.path={value}", sweep)]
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
