"""Turn `dataset.root`, or its absence, into a folder."""

from pathlib import Path

from vitlab.data.archives import ARCHIVE_SUFFIXES, unpacked
from vitlab.data.source import Source
from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage.locations import cache_dir, data_dir, user_path


def existing_root(root: str) -> Path:
    """Return the file or folder that the user named. A relative path is also tried under `VITLAB_DATA`."""
    given = user_path(root)
    places = [given.absolute()]
    if not given.is_absolute() and (data := data_dir()):
        places.append((data / given).absolute())
    for place in places:
        try:
            if place.exists():
                return place
        except OSError as error:
            raise VitlabError(f"dataset.root: {place} cannot be read: {error.strerror}") from error
    raise VitlabError(f"dataset.root: {root} does not exist; looked for {' and '.join(map(str, places))}")


def given_root(root: str) -> Path:
    """Return the folder that the user named, or the unpacked content of the archive that they named."""
    if (place := existing_root(root)).is_dir():
        return place
    if place.name.lower().endswith(ARCHIVE_SUFFIXES):
        return unpacked(place).absolute()
    raise VitlabError(
        f"dataset.root: {place} is neither a folder nor an archive ({', '.join(ARCHIVE_SUFFIXES)})"
    )


def default_roots(name: str) -> list[Path]:
    """Return the folders in which a data set is looked for, in order.

    Only the last, in the cache, is ever written to.
    """
    data = data_dir()
    return [(parent / name).absolute() for parent in (data, cache_dir() / "datasets") if parent]


def find_root(source: Source, layout: str) -> Path:
    """Return the folder of a data set that cannot be downloaded. `layout` says what it should hold."""
    if source.root is not None:
        return given_root(source.root)
    places = default_roots(source.name)
    for place in places:
        if place.is_dir():
            return place
    raise UnavailableError(
        f"dataset.root: {source.name} is not at {' or '.join(map(str, places))} and cannot be downloaded; "
        f"set dataset.root to a folder that holds {layout}"
    )
