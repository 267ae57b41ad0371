"""Results too long for memory: files that grow under `steps/`, and move to the run folder when whole."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO


def are_intact(folder: Path, lengths: Mapping[str, int]) -> bool:
    """Return whether the files in `folder` still have the bytes that `saved_lengths` counted.

    It first takes back those that a stopped run had already moved up.
    """
    for name in lengths:
        if (folder.parent / name).is_file() and not (folder / name).exists():
            (folder.parent / name).replace(folder / name)
    return all(
        (folder / name).is_file() and (folder / name).stat().st_size >= n for name, n in lengths.items()
    )


@contextmanager
def growing_files(folder: Path, lengths: Mapping[str, int]) -> Iterator[dict[str, BinaryIO]]:
    """Open files to append to, each cut to its saved length. If the block ends well, move them up."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {
            name: stack.enter_context((folder / name).open("ab")) for name in lengths
        }
        for name, file in files.items():
            file.truncate(lengths[name])
        yield files
    for name in lengths:
        (folder / name).replace(folder.parent / name)


def saved_lengths(files: Mapping[str, BinaryIO]) -> dict[str, int]:
    """Return each file's length, once all of it is on the disk."""
    for file in files.values():
        file.flush()
        os.fsync(file.fileno())
    return {name: os.fstat(file.fileno()).st_size for name, file in files.items()}
