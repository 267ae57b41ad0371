"""A folder with everything below it, listed once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vitlab.data.decoding import SUFFIXES
from vitlab.data.scanning import list_folder
from vitlab.errors import VitlabError


@dataclass(frozen=True, eq=False)
class Folder:
    name: str
    prefix: str  # its path from the root, ending in a slash; empty for the root
    images: list[str]
    tables: list[str]  # files that may hold labels
    children: list["Folder"]
    count: int  # of the images at any depth
    ignored: Counter[str]  # the other items at any depth, by kind

    @property
    def filled(self) -> list["Folder"]:
        """Return the subfolders that hold images."""
        return [child for child in self.children if child.count]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for child in self.children:
            yield from child.walk()


def scan_tree(
    path: Path, prefix: str = "", above: tuple[Path, ...] = (), suffixes: frozenset[str] = SUFFIXES
) -> Folder:
    real = path.resolve()
    if any(visited.is_relative_to(real) for visited in above):
        raise VitlabError(f"{path}: is a link back to {real}, which contains it; remove the link")
    listing = list_folder(path, suffixes)
    children = [
        scan_tree(path / name, f"{prefix}{name}/", (*above, real), suffixes) for name in listing.folders
    ]
    for child in children:
        listing.ignored.update(child.ignored)
    count = len(listing.images) + sum(child.count for child in children)
    return Folder(path.name, prefix, listing.images, listing.tables, children, count, listing.ignored)
