"""The families that vitlab knows: the bundled ones, and those that users' modules register."""

import os
import pkgutil
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from vitlab.errors import VitlabError, first_line, unknown_name
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.family import Family

PLUGINS = "VITLAB_PLUGINS"
FAMILY_NAME = r"[a-z][a-z0-9_]+"  # two characters or more, unlike a Windows drive

_BUNDLED = (
    "vitlab.spaces.autoformer.family:AUTOFORMER",
    "vitlab.spaces.autoformer.family:VITBENCH",
    "vitlab.spaces.pit.family:PIT",
    "vitlab.spaces.pretrained.family:PRETRAINED",
)


def register_family(family: Family) -> None:
    """Make `family` known to every reader, strategy and task of this process."""
    if not re.fullmatch(FAMILY_NAME, family.name):
        raise VitlabError(f"a family's name is a word in lower case, such as my_vit, not {family.name!r}")
    if _registered().setdefault(family.name, family) is not family:
        raise VitlabError(f"there is already a family {family.name}; choose another name")


def families() -> dict[str, Family]:
    """Return every family by name, the bundled ones first."""
    _import_plugins(os.environ.get(PLUGINS, ""))
    return _registered()


def family_named(name: str) -> Family:
    known = families()
    if name not in known:
        raise VitlabError(f"{unknown_name('family', name, known)}; for your own, set {PLUGINS} to its module")
    return known[name]


def family_of(arch: Architecture) -> Family:
    return family_named(arch.family)


@cache
def _registered() -> dict[str, Family]:
    return {family.name: family for family in map(pkgutil.resolve_name, _BUNDLED)}


@cache
def _import_plugins(names: str) -> None:
    """Import the modules that register the user's families.

    The names come from the environment, which child processes inherit, and never from a stored file.
    """
    for name in names.replace(",", " ").split():
        if str(Path.cwd()) not in sys.path:  # `python -m vitlab` adds it, but the `vitlab` script does not
            sys.path.append(str(Path.cwd()))
        try:
            import_module(name)
        except (ImportError, TypeError) as error:  # TypeError is for a relative name, such as ./mine.py
            raise VitlabError(
                f"{PLUGINS}={names}: {first_line(error)}; "
                "name modules, without .py, that are installed or in the working folder"
            ) from error
