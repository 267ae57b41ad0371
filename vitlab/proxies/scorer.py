"""What ProxyModule and the searches need of a way to score architectures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from vitlab.spaces.architecture import Architecture

if TYPE_CHECKING:
    import torch


class Scorer(Protocol):
    """Larger scores are better. `str(scorer)` names the proxy and the engine."""

    def prepare(self, archs: Sequence[Architecture]) -> None:
        """Refuse `archs` if any cannot be scored, and size the weights for all of them."""

    def cached(self, archs: Sequence[Architecture]) -> dict[Architecture, float]:
        """The scores that earlier runs left."""

    def chunks(
        self, archs: Sequence[Architecture], device: "torch.device", shards: int
    ) -> list[list[Architecture]]:
        """`archs` in groups that are efficient to score together, to be dealt to `shards` processes."""

    def __call__(self, archs: Sequence[Architecture], device: "torch.device | str" = "cpu") -> list[float]:
        """Compute the scores, whether or not they are cached."""


def even_chunks(archs: Sequence[Architecture], most: int, shards: int) -> list[list[Architecture]]:
    """Consecutive groups of at most `most`, as many for each shard where there are enough architectures."""
    count = min(len(archs), -(-len(archs) // (most * shards)) * shards)
    return [list(archs[len(archs) * i // count : len(archs) * (i + 1) // count]) for i in range(count)]
