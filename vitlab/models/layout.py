"""What calibration needs of a ViT, to run it block by block without changing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class AttentionOffset(NamedTuple):
    """What token feedback adds within one block's attention."""

    logits: Tensor | None  # [batch, tokens, tokens], to those of every head
    values: Tensor | None  # [batch, tokens, width], to the normalised input that the values are made from

    def mask(self, dtype: torch.dtype) -> Tensor | None:
        """Return the logits, as fused attention takes them."""
        return None if self.logits is None else self.logits[:, None].to(dtype)


class Layout(ABC):
    """Tokens are [batch, tokens, width], and the class token is the first. Layers are counted from 1."""

    depth: int
    width: int
    patch_size: int
    prefix_tokens: int
    reads: tuple[slice, ...]  # the head reads the mean of each of these runs of tokens, side by side
    shows_blocks = True  # False: the whole network stands as one layer of one token

    @abstractmethod
    def embed(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def block(self, layer: int, tokens: Tensor, offset: AttentionOffset | None = None) -> Tensor: ...

    def last_block(self, tokens: Tensor, offset: AttentionOffset | None) -> Tensor:
        """Run the last block. Unlike `block`, it may leave out the tokens that the head does not read."""
        return self.block(self.depth, tokens, offset)

    @abstractmethod
    def decision(self, tokens: Tensor) -> Tensor:
        """Return the vector that the head reads, after the final LayerNorm, from the last block's output."""

    @abstractmethod
    def head(self, decision: Tensor) -> Tensor: ...

    @property
    def dimensions(self) -> int:
        return self.width * len(self.reads)

    def read(self, tokens: Tensor) -> Tensor:
        """Return the pooled tokens that the head reads: [batch, dimensions]."""
        return torch.cat([tokens[:, run].mean(1) for run in self.reads], -1)


class HeadLayout(Layout):
    """A network that shows only the vector that its head reads: enough for the dimension stage."""

    depth, prefix_tokens, reads, shows_blocks = 1, 1, (slice(0, 1),), False

    def __init__(self, features: Callable[[Tensor], Tensor], head: nn.Linear, patch_size: int) -> None:
        self._features, self._head, self.width, self.patch_size = features, head, head.in_features, patch_size

    def embed(self, images: Tensor) -> Tensor:
        return self._features(images)[:, None]

    def block(self, layer: int, tokens: Tensor, offset: AttentionOffset | None = None) -> Tensor:
        return tokens

    def decision(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]

    def head(self, decision: Tensor) -> Tensor:
        return self._head(decision)
