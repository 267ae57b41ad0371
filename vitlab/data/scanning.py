"""Find picture files by name, visiting each entry once and decoding none."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vitlab.data.decoding import SUFFIXES
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError

_TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet"})
_SYSTEM_NAMES = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "lost+found"})


@dataclass(frozen=True)
class Listing:
    """One folder's entries by kind, sorted so that the file system's order never matters."""

    folders: list[str]
    images: list[str]
    tables: list[str]  # files that may hold labels
    ignored: Counter[str]


def list_folder(path: Path, suffixes: frozenset[str] = SUFFIXES) -> Listing:
    listing = Listing([], [], [], Counter())
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name.lower()
                suffix = name[name.rfind(".") :] if "." in name else ""
                if name.startswith(".") or name in _SYSTEM_NAMES:
                    listing.ignored["._*" if name.startswith("._") else entry.name] += 1
                elif entry.is_dir():
                    listing.folders.append(entry.name)
                elif suffix in suffixes:
                    listing.images.append(entry.name)
                elif suffix in _TABLE_SUFFIXES:
                    listing.tables.append(entry.name)
                elif entry.is_symlink() and not entry.is_file():
                    # It may have been a class, and passing over it would shift the other classes' indices.
                    raise VitlabError(f"{entry.path}: is a link that leads nowhere; repair or remove it")
                else:
                    listing.ignored[f"*{suffix}" if suffix else "no suffix"] += 1
    except OSError as error:
        raise VitlabError(f"{error.filename or path}: cannot be listed: {error.strerror}") from error
    listing.folders.sort()
    listing.images.sort()
    listing.tables.sort()
    return listing


def unwrap(root: Path, is_content: Callable[[Path], bool]) -> Path:
    """Return the folder reached by entering lone subfolders.

    It stops above the first that `is_content` accepts.
    """
    while True:
        listing = list_folder(root)
        if len(listing.folders) != 1 or listing.images:
            return root
        child = root / listing.folders[0]
        if is_content(child) or root.resolve().is_relative_to(child.resolve()):
            return root
        root = child


def ignored_notes(folder: Path, ignored: Counter[str]) -> list[str]:
    if not ignored:
        return []
    kinds = listed((f"{kind} ({number:,})" for kind, number in sorted(ignored.items())), limit=8)
    return [f"Ignored {counted(ignored.total(), 'hidden, system or non-image item')} in {folder}: {kinds}."]
