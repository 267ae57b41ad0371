"""One pass over a set's pictures, which finds copies, unreadable files and the range of 16-bit values."""

import logging
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from filelock import FileLock

from vitlab.data.decoding import UnreadableImageError
from vitlab.data.imageset import CONTENT, UNREADABLE, FileSet, ImageSet
from vitlab.data.notes import counted, listed
from vitlab.errors import VitlabError
from vitlab.storage.atomic import atomic_file
from vitlab.storage.checksums import value_sha256
from vitlab.storage.locations import cache_dir

BIT_DEPTHS = (8, 10, 12, 14, 16)
_CHUNK = 4096  # a future for each of a million files would take gigabytes
log = logging.getLogger(__name__)


def with_contents(images: ImageSet) -> ImageSet:
    """Return the images with their `contents`. Those of files are cached until one of them changes."""
    if images.contents is not None:
        return images
    if not isinstance(images, FileSet):
        return replace(images, contents=np.array(list(map(images.content, range(len(images)))), CONTENT))
    stamps = [_stamp(os.path.join(images.root, key)) for key in images.keys]  # noqa: PTH118 (Path is slow)
    path = cache_dir() / "contents" / f"{value_sha256([str(images.root), images.keys, stamps])[:32]}.npy"
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written only costs time
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))  # a job's processes read the files once
        with suppress(OSError, ValueError, EOFError):
            return replace(images, contents=np.load(path))
        contents = _read_all(images)
        with suppress(VitlabError), atomic_file(path) as file:
            np.save(file, contents)
    return replace(images, contents=contents)


def digests(images: ImageSet | None) -> np.ndarray:
    """Return uint64 [images]. Two pictures have the same digest if their decoded pixels are the same."""
    return np.empty(0, np.uint64) if images is None else _contents(images)["digest"]


def readable(images: ImageSet, skip: bool) -> ImageSet:
    """Return the images that decode. Unless they are to be skipped, any other is an error."""
    images = with_contents(images)
    is_good = _contents(images)["peak"] != UNREADABLE
    if is_good.all():
        return images
    bad = np.flatnonzero(~is_good).tolist()
    if not skip:
        images.image(bad[0])  # raises with the cause
    names = listed(images.keys[index] for index in bad)
    if not is_good.any():
        raise VitlabError(f"dataset: none of a split's images is readable: {names}")
    return images.subset(np.flatnonzero(is_good).tolist()).noting(
        f"Warning: skipped {counted(len(bad), 'unreadable image')}: {names}."
    )


def bit_depth_of(images: ImageSet) -> int | None:
    """Return the least of `BIT_DEPTHS` that holds 99% of the 16-bit files, if there are any."""
    peaks = _contents(images)["peak"]
    if peaks.max() < 0:
        return None
    peak = np.quantile(peaks[peaks >= 0], 0.99, method="higher")
    return next(bits for bits in BIT_DEPTHS if peak < 2**bits)


def with_bit_depth(images: ImageSet, bits: int | None) -> ImageSet:
    """Return the images with 16-bit files scaled for `bits`. It is an error if most exceed that range."""
    peaks = _contents(images)["peak"]
    if bits is None or peaks.max() < 0:
        return images
    over, notes = int((peaks >= 2**bits).sum()), [f"16-bit files are read as {bits}-bit data."]
    if 2 * over > (peaks >= 0).sum():
        raise VitlabError(
            f"dataset: {over:,} of its 16-bit files hold values up to {peaks.max():,}, but would be "
            f"read as {bits}-bit data, as the training images are; state their scale with dataset.bit_depth"
        )
    if over:
        notes.append(f"In {counted(over, 'image')}, values above {2**bits - 1:,} count as white.")
    return replace(images, bit_depth=bits).noting(*notes)


def _contents(images: ImageSet) -> np.ndarray:
    contents = with_contents(images).contents
    assert contents is not None
    return contents


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_all(images: FileSet) -> np.ndarray:
    if len(images) > _CHUNK:
        log.info("Reading %s in %s once, to find copies.", counted(len(images), "image"), images.root)
    contents = np.empty(len(images), CONTENT)
    # The threads' own warning filters interleave; the outer block puts the caller's back.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        for start in range(0, len(images), _CHUNK):
            indices = range(len(images))[start : start + _CHUNK]
            contents[start : start + _CHUNK] = list(pool.map(partial(_content, images), indices))
    return contents


def _content(images: FileSet, index: int) -> tuple[int, int]:
    try:
        return images.content(index)
    except UnreadableImageError:
        return 0, UNREADABLE
