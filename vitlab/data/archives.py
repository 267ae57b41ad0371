"""Unpack an archive into the cache, once."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath

from filelock import FileLock

from vitlab.errors import VitlabError
from vitlab.storage.atomic import write_text
from vitlab.storage.checksums import file_sha256
from vitlab.storage.locations import cache_dir

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_UTF8_FLAG = 0x800
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


def build_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Create `folder` with `fill` unless it exists.

    The folder appears whole or not at all, even if several processes do this at once.
    """
    if folder.is_dir():
        return folder
    staging = folder.with_name(f".{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            if not folder.is_dir():
                shutil.rmtree(staging, ignore_errors=True)  # left by a process that was killed
                staging.mkdir()
                try:
                    fill(staging)
                    staging.rename(folder)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise VitlabError(
            f"{folder}: cannot be written: {error.strerror or error}; set VITLAB_CACHE to a writable folder"
        ) from error
    return folder


def unpacked(archive: Path) -> Path:
    """Return the cached folder with the content of `archive`, keyed by its checksum."""
    status = archive.stat()
    folder = cache_dir() / "archives" / _key(archive.resolve(), status.st_size, status.st_ctime_ns)
    size_file = folder.with_name(f".{folder.name}.size")
    if _has_shrunk(folder, size_file):
        with suppress(OSError), _lock(folder):
            if _has_shrunk(folder, size_file):  # unless another job has just mended it
                shutil.rmtree(folder)
    build_once(folder, partial(_extract, archive))
    if not size_file.is_file():
        with suppress(VitlabError):  # a cache that is only readable still serves
            write_text(size_file, str(_size(folder)))
    return folder


@cache
def _key(archive: Path, *_signs_of_change: int) -> str:
    return file_sha256(archive)[:16]


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.with_name(f".{folder.name}.lock"))


def _size(folder: Path) -> int:
    """Return the bytes in `folder`, plus one for each file so that empty files count."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size + 1 for path in paths)


def _has_shrunk(folder: Path, size_file: Path) -> bool:
    """Return whether `folder` has lost files.

    Cache cleaners delete single files, which would shift the labels.
    """
    try:
        return int(size_file.read_text()) > _size(folder)
    except (OSError, ValueError):
        return False


def _extract(archive: Path, target: Path) -> None:
    try:
        (_extract_zip if archive.suffix.lower() == ".zip" else _extract_tar)(archive, target)
    # RuntimeError: a zip with a password or an unknown compression. KeyError: a hard link to no member.
    except (*_DAMAGE, RuntimeError, KeyError) as error:
        raise VitlabError(f"{archive}: cannot be unpacked into {target.parent}: {error}") from error


def _extract_tar(archive: Path, target: Path) -> None:
    if not hasattr(tarfile, "data_filter"):
        raise tarfile.TarError("unpacking it safely needs Python 3.11.4 or later; unpack it yourself")
    with tarfile.open(archive) as tar:
        tar.extractall(target, filter="data")  # refuses devices, and paths or links that lead outside
        # tarfile takes a cut or garbled header for the end, and stops short of gzip's own checksum.
        stream = tar.fileobj
        assert stream is not None
        stream.seek(tar.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.TarError("it is truncated or damaged")
        while stream.read(1 << 20):
            pass


def _extract_zip(archive: Path, target: Path) -> None:
    """Extract a zip file into `target`.

    `shutil.unpack_archive` would silently skip a member with a name such as `a..jpg`.
    """
    with zipfile.ZipFile(archive) as bundle:
        for member in bundle.infolist():
            name = member.filename.replace("\\", "/")  # as some Windows tools write it
            if not member.flag_bits & _UTF8_FLAG:
                with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
                    name = name.encode("cp437").decode()
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise zipfile.BadZipFile(f"{name!r} would be extracted outside the destination")
            member.filename = name
            bundle.extract(member, target)
