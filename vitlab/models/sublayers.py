"""A network as a path of sublayers. Paths that begin alike have the same activations that far."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from torch import Tensor

from vitlab.models.features import Tap
from vitlab.spaces.shapes import BlockShape


class Sublayer(NamedTuple):
    """One step of a network. Equal sublayers have equal weights, so their inputs can share a batch."""

    kind: str  # stem, attention, mlp, pool, norm or head; a family may have kinds of its own
    width: int = 0  # of the output
    size: int = 0  # heads of an attention, hidden channels of an MLP, or the input width of a pool or head
    stage: int = 0
    block: int = 0  # counted within the stage
    detail: tuple[Any, ...] = ()  # whatever else tells a family's sublayers apart

    @property
    def is_in_block(self) -> bool:
        return self.kind in ("attention", "mlp")


Path = tuple[Sublayer, ...]
Runner = Callable[[Sublayer, Tensor, Tap], Tensor]
_shared = cache(Sublayer)  # one object for each sublayer keeps long lists of paths small


def staged_path(shapes: Sequence[BlockShape], depths: Sequence[int], classes: int) -> Path:
    """Return the path of a ViT whose stages have `depths` blocks each, with pooling between them."""
    places = [(stage, block) for stage, depth in enumerate(depths) for block in range(depth)]
    path = [_shared("stem", shapes[0].width)]
    for (stage, block), shape in zip(places, shapes, strict=True):
        if stage and not block:
            path.append(_shared("pool", shape.width, path[-1].width, stage))
        path.append(_shared("attention", shape.width, shape.heads, stage, block))
        path.append(_shared("mlp", shape.width, shape.hidden, stage, block))
    return (*path, _shared("norm", shapes[-1].width), _shared("head", classes, shapes[-1].width))


def by_block(path: Sequence[Sublayer]) -> list[list[Sublayer]]:
    """Return `path` in groups: each block's sublayers together, and every other sublayer alone."""
    groups: list[list[Sublayer]] = []
    for sublayer in path:
        if groups and sublayer.kind == "mlp":
            groups[-1].append(sublayer)
        else:
            groups.append([sublayer])
    return groups
