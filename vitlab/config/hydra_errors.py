"""The errors of Hydra and OmegaConf, each in one line."""

from collections.abc import Sequence

from hydra.errors import ConfigCompositionException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from vitlab.config.command_line import lists_several_values
from vitlab.config.experiments import default_choices, experiment_tasks
from vitlab.config.keys import override_key
from vitlab.config.tasks import TASKS, check_keys_are_read
from vitlab.config.validation import unknown_key
from vitlab.errors import VitlabError, first_line, unknown_name


def explain(error: Exception, arguments: Sequence[str]) -> str:
    """Return one line for an error that Hydra or OmegaConf raised over these arguments."""
    cause = error.__cause__
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return unknown_name(group, option, error.options)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is missing; give it as {error.full_key}=VALUE"
    if isinstance(error, OverrideParseException):
        return f"cannot read the argument {error.override!r}; write it as key=value"
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and isinstance(cause.parent_node, DictConfig):
        key = str(cause.full_key)
        return _unread_key(key, arguments) or _absent_key(key, cause.parent_node)
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"{error.full_key}: {first_line(error)}"
    is_sweep = {"-m", "--multirun", "hydra.mode=MULTIRUN"} & {*arguments}
    if isinstance(error, ConfigCompositionException) and not cause and not is_sweep:
        for argument in filter(lists_several_values, arguments):
            return f"{argument.lstrip('+')} lists several values; add -m to sweep over them"
    return " ".join(str(error).split()) + (f": {first_line(cause)}" if cause else "")


def _absent_key(key: str, section: DictConfig) -> str:
    path = key.split(".")
    chosen = f" (with {path[0]}={section.name})" if len(path) == 2 and "name" in section else ""
    if names := [str(name) for name in section if name != "hydra"]:
        return unknown_key(path, names) + chosen
    return f"unknown key {key!r}; {'.'.join(path[:-1])} has no keys under it"


def _unread_key(key: str, arguments: Sequence[str]) -> str | None:
    """Return a message if the chosen task does not read `key`, else None.

    That says more than Hydra's error: a search has no `recipe.epochs` because it reads no recipe.
    """
    typed = {override_key(argument): argument.partition("=")[2] for argument in arguments}
    task = experiment_tasks().get(typed["experiment"]) if "experiment" in typed else default_choices()["task"]
    try:
        if (task := typed.get("task", task)) in TASKS:
            check_keys_are_read(str(task), [key])
    except VitlabError as error:
        return str(error)
    return None
