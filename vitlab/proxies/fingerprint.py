"""Checksums of the code that a cached number depends on, so that an edit cannot serve stale ones."""

import sys
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from vitlab import models, proxies, spaces
from vitlab.proxies.sources import module_sources
from vitlab.spaces.family import Family
from vitlab.storage.checksums import file_sha256, value_sha256

_THIS_PROCESS = uuid4().hex


@cache
def code_sha256() -> str:
    """Return a checksum of vitlab's scoring code and its libraries. No file's name or place enters it."""
    folders = [Path(package.__path__[0]) for package in (models, proxies, spaces)]
    paths = (
        path for folder in folders for pattern in ("*.py", "*.cpp", "*.h") for path in folder.rglob(pattern)
    )
    contents = sorted(map(file_sha256, paths))
    return value_sha256([*contents, *map(version, ("torch", "timm", "numpy"))])


def is_users(family: Family) -> bool:
    return not _home(family.parse).startswith("vitlab.")


def family_sha256(family: Family) -> str:
    """Return a checksum of a family's own code, and of all that it imports apart from vitlab."""
    parts = family.parse, family.parse(family.example), family.load_networks()
    names = {name for name in map(_home, parts) if not name.startswith("vitlab.")}
    return value_sha256(sorted(map(_module_sha256, names)))


def _home(part: Any) -> str:
    """Return the name of the module that defines a function, a class or an object's class."""
    return (part.func if isinstance(part, partial) else part).__module__


def _module_sha256(name: str) -> str:
    sources = module_sources(sys.modules[name]) if name in sys.modules else None
    # Code without a module's file, as in a notebook, cannot be recognised by a later process.
    return sources.sha256 if sources and sources.files else _THIS_PROCESS
