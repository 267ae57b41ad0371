"""An architecture as a path of sublayers. Paths that begin alike have the same activations that far."""

from functools import cache
from typing import NamedTuple

from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.shapes import block_shapes


class Sublayer(NamedTuple):
    """Equal sublayers have equal weights, so their inputs can share a batch."""

    kind: str  # stem, attention, mlp, pool or norm
    width: int  # of the output
    size: int = 0  # heads of an attention, hidden channels of an MLP, or the width before pooling
    stage: int = 0
    block: int = 0  # counted within the stage


Path = tuple[Sublayer, ...]
_shared = cache(Sublayer)  # one object for each sublayer keeps long lists of paths small


def sublayer_path(arch: Architecture) -> Path:
    shapes = block_shapes(arch)
    depths = (arch.depth,) if isinstance(arch, AutoFormerArch) else arch.depths
    places = [(stage, block) for stage, depth in enumerate(depths) for block in range(depth)]
    path = [_shared("stem", shapes[0].width)]
    for (stage, block), shape in zip(places, shapes, strict=True):
        if stage and not block:
            path.append(_shared("pool", shape.width, path[-1].width, stage))
        path.append(_shared("attention", shape.width, shape.heads, stage, block))
        path.append(_shared("mlp", shape.width, shape.hidden, stage, block))
    return (*path, _shared("norm", shapes[-1].width))
