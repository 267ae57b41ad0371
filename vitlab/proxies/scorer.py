"""What ProxyModule and the searches need of a way to score architectures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from vitlab.spaces.architecture import Architecture

if TYPE_CHECKING:
    import torch

Parts = Mapping[str, float]
SHAPES_CHUNK = 20_000


class Scorer(Protocol):
    """Scores architectures. Larger scores are better. `str(scorer)` names the proxy and the engine."""

    def prepare(self, archs: Sequence[Architecture]) -> None:
        """Refuse `archs` if any cannot be scored, and size the weights for all of them."""

    def cached(
        self, archs: Sequence[Architecture], device: "torch.device | str" = "cpu"
    ) -> Mapping[Architecture, Any]:
        """Return the scores that earlier runs left on this kind of device; of a `PartScorer`, the parts."""

    def chunks(
        self, archs: Sequence[Architecture], device: "torch.device", shards: int
    ) -> list[list[Architecture]]:
        """Return `archs` in groups that are efficient to score together, for `shards` processes."""

    def __call__(self, archs: Sequence[Architecture], device: "torch.device | str" = "cpu") -> list[float]:
        """Compute the scores, whether or not they are cached."""


@runtime_checkable
class PartScorer(Protocol):
    """A scorer that measures named parts first."""

    @property
    def is_relative(self) -> bool:
        """Whether a score depends on the other architectures, so that only parts can be kept."""

    def parts(self, archs: Sequence[Architecture], device: "torch.device | str" = "cpu") -> list[Parts]:
        """Compute them, whether or not they are cached."""

    def combine(self, parts: Sequence[Parts]) -> list[float]:
        """Return the scores of a whole population."""


class UncachedScorer:
    """The base of scorers that read only shapes, which is faster than reading a cache."""

    def prepare(self, archs: Sequence[Architecture]) -> None:
        """Do nothing, since any architecture can be scored."""

    def cached(self, archs: Sequence[Architecture], device: object = "cpu") -> dict[Architecture, Any]:
        return {}

    def chunks(self, archs: Sequence[Architecture], device: object, shards: int) -> list[list[Architecture]]:
        return even_chunks(archs, SHAPES_CHUNK, shards)


def even_chunks(archs: Sequence[Architecture], most: int, shards: int) -> list[list[Architecture]]:
    """Return consecutive groups of at most `most`, and where possible equally many for each shard."""
    count = min(len(archs), -(-len(archs) // (most * shards)) * shards)
    return [list(archs[len(archs) * i // count : len(archs) * (i + 1) // count]) for i in range(count)]
