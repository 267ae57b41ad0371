"""Checksums of the code that a cached number depends on, so that an edit cannot serve stale ones."""

import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from vitlab import models, proxies, spaces
from vitlab.models.family import BuiltByFunction, networks_of
from vitlab.proxies.sources import module_sources
from vitlab.spaces.architecture import Architecture
from vitlab.storage.checksums import file_sha256, value_sha256

_THIS_PROCESS = uuid4().hex


@cache
def code_sha256() -> str:
    """Return a checksum of vitlab's scoring code and its libraries. No file's name or place enters it."""
    folders = [Path(package.__path__[0]) for package in (models, proxies, spaces)]
    contents = sorted(file_sha256(path) for folder in folders for path in folder.rglob("*.py"))
    return value_sha256([*contents, *map(version, ("torch", "timm", "numpy"))])


def family_sha256(arch: Architecture) -> str | None:
    """Return a checksum of the code of a user's family and all that it imports; None for vitlab's own."""
    networks = networks_of(arch)
    builder: Any = networks.function if isinstance(networks, BuiltByFunction) else networks
    builder = getattr(builder, "func", builder)  # of a functools.partial
    names = {name for name in (type(arch).__module__, builder.__module__) if name.split(".")[0] != "vitlab"}
    return value_sha256(sorted(map(_module_sha256, names))) if names else None


def _module_sha256(name: str) -> str:
    sources = module_sources(sys.modules[name]) if name in sys.modules else None
    # Code without a module's file, as in a notebook, cannot be recognised by a later process.
    return sources.sha256 if sources and sources.files else _THIS_PROCESS
