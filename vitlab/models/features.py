"""How a network hands out its intermediate features."""

from collections.abc import Callable

from torch import Tensor

Tap = Callable[[str, Tensor], None]
"""Called with a feature's name and its [batch, tokens, channels] tensor, which it must not change."""


def no_tap(feature: str, tensor: Tensor) -> None:
    """Let the feature pass unread."""


def tap_qkv(tap: Tap, qkv: Tensor) -> tuple[Tensor, ...]:
    """Hand out a [batch, tokens, 3A] tensor whole and in thirds, and return the thirds."""
    tap("qkv", qkv)
    thirds = qkv.chunk(3, -1)
    for feature, tensor in zip("qkv", thirds, strict=True):
        tap(feature, tensor)
    return thirds
