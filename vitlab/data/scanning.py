"""Find picture files by name, visiting each entry once and decoding none."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vitlab.data.decoding import SUFFIXES
from vitlab.data.imageset import FileSet
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError

_SYSTEM_NAMES = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "lost+found"})


@dataclass(frozen=True)
class Listing:
    """One folder's entries by kind, sorted so that the file system's order never matters."""

    folders: list[str]
    images: list[str]
    ignored: Counter[str]


def list_folder(path: Path) -> Listing:
    listing = Listing([], [], Counter())
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name.lower()
                suffix = name[name.rfind(".") :] if "." in name else ""
                if name.startswith(".") or name in _SYSTEM_NAMES:
                    listing.ignored["._*" if name.startswith("._") else entry.name] += 1
                elif entry.is_dir():
                    listing.folders.append(entry.name)
                elif suffix in SUFFIXES:
                    listing.images.append(entry.name)
                elif entry.is_symlink() and not entry.is_file():
                    # It may have been a class, and passing over it would shift the other classes' indices.
                    raise VitlabError(f"{entry.path}: is a link that leads nowhere; repair or remove it")
                else:
                    listing.ignored[f"*{suffix}" if suffix else "no suffix"] += 1
    except OSError as error:
        raise VitlabError(f"{error.filename or path}: cannot be listed: {error.strerror}") from error
    listing.folders.sort()
    listing.images.sort()
    return listing


def unwrap(root: Path, is_content: Callable[[Path], bool]) -> Path:
    """Step into lone wrapping folders, stopping above the first that `is_content` accepts."""
    while True:
        listing = list_folder(root)
        if len(listing.folders) != 1 or listing.images:
            return root
        child = root / listing.folders[0]
        if is_content(child) or root.resolve().is_relative_to(child.resolve()):
            return root
        root = child


def find_images(folder: Path, ignored: Counter[str], above: tuple[Path, ...] = ()) -> list[str]:
    """The pictures at any depth, as relative paths. What is passed over is added to `ignored`."""
    real = folder.resolve()
    if any(visited.is_relative_to(real) for visited in above):
        raise VitlabError(f"{folder}: is a link back to {real}, which contains it; remove the link")
    listing = list_folder(folder)
    ignored.update(listing.ignored)
    found = listing.images
    for name in listing.folders:
        found += [f"{name}/{path}" for path in find_images(folder / name, ignored, (*above, real))]
    return found


def ignored_notes(folder: Path, ignored: Counter[str]) -> list[str]:
    if not ignored:
        return []
    kinds = listed((f"{kind} ({number:,})" for kind, number in sorted(ignored.items())), limit=8)
    return [f"Ignored {counted(ignored.total(), 'hidden, system or non-image item')} in {folder}: {kinds}."]


def scan_classes(folder: Path, classes: Sequence[str]) -> FileSet:
    """Read `folder/<class>/`. Labels index `classes`, whichever of them this folder holds."""
    listing = list_folder(folder)
    ignored, present = listing.ignored, set(listing.folders)
    keys: list[str] = []
    labels: list[int] = []
    missing = []
    for label, name in enumerate(classes):
        found = find_images(folder / name, ignored, (folder.resolve(),)) if name in present else []
        keys += [f"{name}/{path}" for path in found]
        labels += [label] * len(found)
        if not found:
            missing.append(name)

    notes = ignored_notes(folder, ignored)
    if not keys:
        raise VitlabError(
            f"{folder}: no images in class folders; expected <class>/<image> with one of the suffixes "
            f"{' '.join(sorted(SUFFIXES))}. {' '.join(notes)}".strip()
        )
    if listing.images:
        notes.append(
            f"Warning: ignored {counted(len(listing.images), 'image')} outside any class folder in {folder}: "
            f"{listed(listing.images)}."
        )
    if nested := [key for key in keys if key.count("/") > 1]:
        notes.append(
            f"Warning: {folder} has {counted(len(nested), 'image')} in subfolders of class folders, such as "
            f"{nested[0]}; the top folder gives the class."
        )
    if missing:
        notes.append(
            f"Warning: {folder} has no images of {counted(len(missing), 'class')} ({listed(missing)}); "
            "the other classes keep their indices."
        )
    found_classes = counted(len(classes) - len(missing), "class")
    summary = f"Found {counted(len(keys), 'image')} of {found_classes} in {folder}."
    return FileSet(
        root=folder, keys=tuple(keys), labels=tuple(labels), classes=tuple(classes), notes=(summary, *notes)
    )


def scan_unlabelled(folder: Path) -> FileSet:
    """Every picture under `folder`, under one placeholder label."""
    ignored: Counter[str] = Counter()
    keys = tuple(find_images(folder, ignored))
    notes = ignored_notes(folder, ignored)
    if not keys:
        raise VitlabError(
            f"{folder}: no images with the suffixes {' '.join(sorted(SUFFIXES))}. {' '.join(notes)}".strip()
        )
    summary = f"Found {counted(len(keys), 'unlabelled image')} in {folder}."
    return FileSet(
        root=folder, keys=keys, labels=(0,) * len(keys), classes=("unlabelled",), notes=(summary, *notes)
    )
