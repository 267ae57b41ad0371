"""The errors of Hydra and OmegaConf, each in one line."""

import re

from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from vitlab.config.validation import unknown_key
from vitlab.errors import unknown_name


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
