"""Batches that are decoded once and then served from memory."""

from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor


class KeptBatches:
    """Streams `loader`, and keeps a copy of its batches for the passes after the first complete one."""

    def __init__(self, loader: Iterable[Sequence[Tensor]]) -> None:
        self.loader = loader
        self._kept: list[list[Tensor]] | None = None

    def __iter__(self) -> Iterator[Sequence[Tensor]]:
        if self._kept is not None:
            yield from self._kept
            return
        copies = []
        for batch in self.loader:
            # A worker's tensor is in shared memory, and holds a file descriptor for as long as it lives.
            copies.append([tensor.clone() for tensor in batch])
            yield copies[-1]
        self._kept = copies
