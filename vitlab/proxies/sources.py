"""The files and installed packages that a user's proxy or family imports, directly or not.

They are read from the source, so an import inside a function counts before that function has run.
"""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from vitlab.storage.checksums import file_sha256, value_sha256

# Source that uses one of these may load a module that no import statement names.
_LOADERS = {"import_module", "__import__", "spec_from_file_location", "SourceFileLoader"}
_LOADERS |= {"run_path", "run_module", "exec"}


class Sources(NamedTuple):
    files: Mapping[str, Path]  # by module name
    sha256: str  # of those files, and of the installed packages that they import


@cache  # Python keeps running the code that it first loaded, so a later edit must not change the checksum
def module_sources(*modules: ModuleType) -> Sources:
    """Return what `modules` depend on, apart from vitlab and the standard library."""
    own_package = modules[0].__name__.partition(".")[0]
    files: dict[str, Path] = {}
    installed: set[str] = set()
    pending, seen = [module.__name__ for module in modules], set()
    while pending:
        if (name := pending.pop()) in seen or (package := name.partition(".")[0]) == "vitlab":
            continue
        seen.add(name)
        for found, path in _files_run_by(name):
            if package != own_package and _is_installed(path):
                installed.add(package)
                break
            if found not in files:
                files[found] = path
                pending += _imported_names(found, path)
    checksums = {name: file_sha256(path) for name, path in files.items()}
    return Sources(dict(sorted(files.items())), value_sha256([checksums, _installed_records(installed)]))


def home_module(dotted: str) -> ModuleType:
    """Return the module within which a dotted name, already resolved, was found."""
    while dotted not in sys.modules:
        dotted = dotted.rpartition(".")[0]
    return sys.modules[dotted]


def unlisted_modules(names: Iterable[str], sources: Sources) -> list[str]:
    """Return those of the loaded modules `names` that are the user's, and that `sources` lacks."""
    listed = set(sources.files.values())
    return [
        name
        for name in names
        if name.partition(".")[0] != "vitlab"
        and (origin := getattr(sys.modules[name], "__dict__", {}).get("__file__"))
        and (path := Path(origin).resolve()).is_file()
        and not (path in listed or _is_installed(path))
    ]


def _files_run_by(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the module and its parent packages, outermost first, without importing any."""
    parts, spec = name.split("."), None
    for count, part in enumerate(parts, 1):
        folders = list(spec.submodule_search_locations or ()) if spec else None
        spec = _top_level_spec(part) if folders is None else PathFinder.find_spec(part, folders)
        if spec is None:
            return
        if spec.has_location and spec.origin:
            path = Path(spec.origin).resolve()
            # A module in a zip file is represented by that file.
            yield ".".join(parts[:count]), next(own for own in (path, *path.parents) if own.exists())


def _top_level_spec(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return find_spec(name)
    return None


def _imported_names(name: str, path: Path) -> Iterator[str]:
    """Yield every name that the file might import. Some are attributes, which lead to no file."""
    if path.suffix != ".py":
        return
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):  # it cannot run, so it imports nothing
        return
    is_package = path.name == "__init__.py"
    package = name if is_package else name.rpartition(".")[0]
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)
    words = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name")}
    if words & _LOADERS or (is_package and "__all__" in words):
        yield from _modules_below(path.parent, package)
        texts = (node.value for node in nodes if isinstance(node, ast.Constant))
        yield from (text for text in texts if isinstance(text, str) and _is_module_name(text))


def _is_module_name(text: str) -> bool:
    return text != "__main__" and all(part.isidentifier() for part in text.split("."))


def _modules_below(folder: Path, package: str) -> Iterator[str]:
    """Yield the name of each Python file below `folder`, leaving out hidden folders and environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            own for own in folders if "." not in own and not Path(parent, own, "pyvenv.cfg").exists()
        ]
        prefix = [*filter(None, [package]), *Path(parent).relative_to(folder).parts]
        for name in names:
            if name.endswith(".py") and name != "__init__.py":
                yield ".".join([*prefix, name.removesuffix(".py")])


@cache
def _library_folders() -> list[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return [Path(folder).resolve() for folder in folders]


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _library_folders()))


def _installed_records(packages: set[str]) -> dict[str, list[str | None]]:
    """Return each package's version and list of file checksums, which a reinstall of edited code changes."""
    # The scoring code's own checksum has the versions of these three.
    packages = packages - sys.stdlib_module_names - {"torch", "timm", "numpy"}
    owners = packages_distributions() if packages else {}
    return {
        name: [distribution(name).version, distribution(name).read_text("RECORD")]
        for package in packages
        for name in owners.get(package, ())
    }
