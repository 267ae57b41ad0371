"""Picture files to classify: every one in a folder or an archive, or a single file."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Generator, Tensor
from torch.utils.data import DataLoader

from vitlab.data.archives import ARCHIVE_SUFFIXES
from vitlab.data.contents import bit_depth_of, with_bit_depth, with_contents
from vitlab.data.decoding import SUFFIXES, UnreadableImageError, decode, in_8_bits
from vitlab.data.imageset import FileSet, ImageSet
from vitlab.data.layouts.tree import scan_tree
from vitlab.data.notes import listed
from vitlab.data.roots import existing_root, given_root
from vitlab.data.scanning import ignored_notes
from vitlab.errors import VitlabError

# Pictures that get a row but no label. Pillow would open some raw files, and give their thumbnail or mosaic.
_UNREAD = (
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".psd", ".svg", ".exr", ".tga", ".dcm"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)


@dataclass(frozen=True)
class ImageFiles:
    root: Path
    names: Sequence[str]  # paths from the root
    bit_depth: int | None = None  # of 16-bit files; None: as they show it
    notes: Sequence[str] = ()

    def image(self, index: int, least_side: int | None = None) -> Image.Image:
        return self.as_image(decode(self.root / self.names[index], least_side))

    def as_image(self, decoded: Any) -> Image.Image:
        return decoded if isinstance(decoded, Image.Image) else in_8_bits(decoded, self.surveyed.bit_depth)

    @cached_property
    def surveyed(self) -> ImageSet:
        """The files with one checked scale. Finding it reads them all, so only a 16-bit file asks."""
        keys = tuple(name for name in self.names if not name.lower().endswith(_UNREAD))
        files = with_contents(FileSet(root=self.root, keys=keys, labels=(0,) * len(keys), classes=("",)))
        return with_bit_depth(files, self.bit_depth or bit_depth_of(files))

    def fingerprint(self) -> str:
        """Return a checksum of the files' names, sizes and times of change. It opens none."""
        checksum, root = hashlib.sha256(), str(self.root)
        for name in self.names:
            try:
                status = os.stat(f"{root}/{name}")  # noqa: PTH116 (Path is slow)
                stamp = status.st_size, status.st_mtime_ns
            except OSError:
                stamp = 0, 0  # its row will give the cause
            checksum.update(ascii((name, *stamp)).encode())
        return checksum.hexdigest()


def find_images(root: str, bit_depth: int | None, left_out: Path) -> ImageFiles:
    """Return the pictures at any depth below `root`, in the order of their names, less one folder's."""
    place = existing_root(root)
    if not place.is_dir() and not place.name.lower().endswith(ARCHIVE_SUFFIXES):
        try:
            decode(place)
        except UnreadableImageError as error:
            raise VitlabError(
                f"dataset.root: {place} is no folder, no archive ({', '.join(ARCHIVE_SUFFIXES)}) and no "
                f"readable image: {error.cause}"
            ) from error
        return ImageFiles(place.parent, [place.name], bit_depth)
    tree = scan_tree(folder := given_root(root), suffixes=SUFFIXES.union(_UNREAD))
    own = os.path.relpath(left_out.resolve(), folder.resolve()).replace(os.sep, "/") + "/"
    names = [part.prefix + name for part in tree.walk() if part.prefix != own for name in part.images]
    notes = ignored_notes(place, tree.ignored)
    if all(name.lower().endswith(_UNREAD) for name in names):
        notes += [f"Convert {listed(names)} to one of those."] if names else []
        suffixes = " ".join(sorted(SUFFIXES))
        raise VitlabError(
            " ".join([f"dataset.root: {place} has no images with the suffixes {suffixes}.", *notes])
        )
    return ImageFiles(folder, names, bit_depth, notes)


class PixelBatch(NamedTuple):
    rows: range  # indices of the files
    pixels: Tensor | None  # uint8 [readable files, channels, height, width]
    unreadable: dict[int, str]  # the cause, by index
    has_16_bits: bool


@dataclass(frozen=True)
class _Batches:
    """Decodes a batch for each index. An error is returned: PyTorch would add a worker's traceback to it."""

    files: ImageFiles
    pixels_of: Callable[[Image.Image], Tensor]
    starts: range

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, batch: int) -> PixelBatch | VitlabError:
        start = self.starts[batch]
        rows, pixels, unreadable, has_16_bits = (
            range(self.starts.stop)[start : start + self.starts.step],
            [],
            {},
            False,
        )
        for row in rows:
            if (name := self.files.names[row]).lower().endswith(_UNREAD):
                unreadable[row] = f"unreadable: convert {Path(name).suffix} files to JPEG or PNG"
                continue
            try:
                decoded = decode(self.files.root / name)
                has_16_bits |= not isinstance(decoded, Image.Image)
                pixels.append(self.pixels_of(self.files.as_image(decoded)))
            except UnreadableImageError as error:
                unreadable[row] = f"unreadable: {error.cause}"
            except VitlabError as error:
                return VitlabError(str(error))
        return PixelBatch(rows, torch.stack(pixels) if pixels else None, unreadable, has_16_bits)


def pixel_batches(
    files: ImageFiles,
    pixels_of: Callable[[Image.Image], Tensor],
    *,
    start: int,
    batch_size: int,
    workers: int,
) -> Iterable[PixelBatch]:
    """Yield the files from index `start` on, in order."""
    batches: Any = _Batches(files, pixels_of, range(start, len(files.names), batch_size))
    for batch in DataLoader(batches, None, num_workers=workers, collate_fn=_unchanged, generator=Generator()):
        if isinstance(batch, VitlabError):
            raise batch
        yield batch


def _unchanged(batch: Any) -> Any:
    return batch
