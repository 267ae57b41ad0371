"""What is asked of Hydra: plain values, a sweep's other jobs, and its errors in one line."""

import re
from collections.abc import Sequence
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from vitlab.config.validation import unknown_key
from vitlab.errors import unknown_name
from vitlab.storage.locations import conf_dir

ROOT_CONFIG = "config"


def plain_values(composed: DictConfig) -> dict[str, Any]:
    values = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}


def sweep_values(overrides: Sequence[str]) -> list[dict[str, Any]]:
    """The config of every job of a grid sweep. Call it inside a Hydra job."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    if any(override.is_interval_sweep() for override in parsed):
        return []  # another sweeper chooses these jobs as it goes
    (jobs,) = BasicSweeper.split_arguments(parsed, None)
    return [plain_values(hydra.compose(ROOT_CONFIG, job)) for job in jobs]


def experiments() -> dict[str, str]:
    """Each bundled experiment with its description: the comment under its package line."""
    paths = sorted((conf_dir() / "experiment").glob("*.yaml"))
    return {path.stem: path.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ") for path in paths}


def explain(error: Exception) -> str:
    """One line for an error of Hydra or OmegaConf."""
    text, cause = str(error).strip(), error.__cause__
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return unknown_name(group, option, error.options)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is missing; give it as {error.full_key}=VALUE"
    if isinstance(error, OverrideParseException):
        return f"cannot read the argument {error.override!r}; write it as key=value"
    if isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        section, path = cause.parent_node, str(cause.full_key).split(".")
        if text.startswith("Could not override"):
            chosen = f" (with {path[0]}={section.name})" if len(path) == 2 and "name" in section else ""
            if names := [str(key) for key in section if key != "hydra"]:
                return unknown_key(path, names) + chosen
            return f"unknown key {cause.full_key!r}; {'.'.join(path[:-1])} has no keys under it"
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"{error.full_key}: {text.splitlines()[0]}"
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]} lists several values; add -m to sweep over them"
    return " ".join(text.split()) + (f": {str(cause).splitlines()[0]}" if cause and str(cause) else "")
