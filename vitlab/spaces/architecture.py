"""Architectures: frozen, hashable, and valid outside any search space."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from vitlab.errors import VitlabError

HEAD_WIDTH = 64
MAX_RELATIVE_DISTANCE = 14
RELATIVE_TABLE_ROWS = 2 * MAX_RELATIVE_DISTANCE + 2  # row 0 is the class token's
PIT_STAGES = 3

# Far above real networks; they turn a slipped digit into a message instead of an allocation.
MAX_WIDTH = 16_384
MAX_DEPTH = 256
MAX_HEADS = 256
MAX_RATIO = 64
MAX_IMAGE_SIZE = 4_096
MAX_CLASSES = 1_000_000


def whole_number(name: str, value: Any, most: int) -> int:
    """`value` as an int from 1 to `most`. 4.0 counts as 4."""
    if type(value) is int and 1 <= value <= most:
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not 1 <= float(value) <= most or value % 1:
        raise VitlabError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
    return int(float(value))


def ratio(value: Any) -> float:
    """`value` as an MLP ratio."""
    if type(value) is float and 0 < value <= MAX_RATIO:
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= MAX_RATIO:
        raise VitlabError(f"mlp_ratio must be a number above 0 and at most {MAX_RATIO}, not {value!r}")
    return float(value)


def hidden_width(width: int, mlp_ratio: float) -> int:
    """M, the width of an MLP's hidden layer."""
    return math.floor(width * mlp_ratio)


def _store(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def _joined(numbers: Iterable[float]) -> str:
    return "-".join([str(number).removesuffix(".0") for number in numbers])


@dataclass(frozen=True, order=True, slots=True)
class Geometry:
    """What a network reads and predicts. The default is ImageNet's."""

    img_size: int = 224
    patch_size: int = 16
    num_classes: int = 1000

    def __post_init__(self) -> None:
        img_size = whole_number("img_size", self.img_size, MAX_IMAGE_SIZE)
        _store(
            self,
            img_size=img_size,
            patch_size=whole_number("patch_size", self.patch_size, img_size),
            num_classes=whole_number("num_classes", self.num_classes, MAX_CLASSES),
        )

    @property
    def suffix(self) -> str:
        """The end of an architecture's text; empty for the default."""
        return "" if self == IMAGENET else f":i{self.img_size}:p{self.patch_size}:c{self.num_classes}"


IMAGENET = Geometry()


@dataclass(frozen=True, order=True, slots=True)
class AutoFormerArch:
    """One width, and each block's heads and MLP ratio."""

    family: ClassVar[str] = "autoformer"

    embed_dim: int
    num_heads: tuple[int, ...]
    mlp_ratio: tuple[float, ...]
    geometry: Geometry = IMAGENET

    def __post_init__(self) -> None:
        _store(
            self,
            embed_dim=whole_number("embed_dim", self.embed_dim, MAX_WIDTH),
            num_heads=tuple([whole_number("num_heads", heads, MAX_HEADS) for heads in self.num_heads]),
            mlp_ratio=tuple(map(ratio, self.mlp_ratio)),
        )
        if len(self.num_heads) != len(self.mlp_ratio):
            raise VitlabError(
                f"num_heads has {len(self.num_heads)} entries and mlp_ratio {len(self.mlp_ratio)}; "
                "give one of each for every block"
            )
        whole_number("the depth", self.depth, MAX_DEPTH)
        if hidden_width(self.embed_dim, min(self.mlp_ratio)) < 1:
            raise VitlabError(f"mlp_ratio {min(self.mlp_ratio)} leaves an MLP without channels")

    @property
    def widths(self) -> tuple[int, ...]:
        """Of each stage, and there is one."""
        return (self.embed_dim,)

    @property
    def depth(self) -> int:
        return len(self.num_heads)

    @property
    def blocks(self) -> tuple[tuple[int, float], ...]:
        """Each block's heads and MLP ratio."""
        return tuple(zip(self.num_heads, self.mlp_ratio, strict=True))

    @property
    def text(self) -> str:
        """The canonical line, such as `autoformer:d192:h3-4:r3.5-4`."""
        genes = f"d{self.embed_dim}:h{_joined(self.num_heads)}:r{_joined(self.mlp_ratio)}"
        return f"{self.family}:{genes}{self.geometry.suffix}"


class VitBenchArch(AutoFormerArch):
    """ViT-Bench-101's network for the same genes: the heads divide the width, and no position is relative."""

    __slots__ = ()
    family = "vitbench"

    def __post_init__(self) -> None:
        super().__post_init__()
        for heads in self.num_heads:
            if self.embed_dim % heads:
                raise VitlabError(
                    f"in ViT-Bench's network the heads share the width, and {heads} do not divide "
                    f"{self.embed_dim}"
                )


# The families that have AutoFormer's genes.
AUTOFORMERS = {kind.family: kind for kind in (AutoFormerArch, VitBenchArch)}


def as_family(arch: AutoFormerArch, family: str) -> AutoFormerArch:
    return AUTOFORMERS[family](arch.embed_dim, arch.num_heads, arch.mlp_ratio, arch.geometry)


@dataclass(frozen=True, order=True, slots=True)
class PitArch:
    """Three stages; stage s has `depths[s]` blocks of width `base_dim * num_heads[s]`."""

    family: ClassVar[str] = "pit"

    base_dim: int
    depths: tuple[int, ...]
    num_heads: tuple[int, ...]
    mlp_ratio: float
    geometry: Geometry = IMAGENET

    def __post_init__(self) -> None:
        _store(
            self,
            base_dim=whole_number("base_dim", self.base_dim, MAX_WIDTH),
            depths=tuple(whole_number("depth", depth, MAX_DEPTH) for depth in self.depths),
            num_heads=tuple(whole_number("num_heads", heads, MAX_HEADS) for heads in self.num_heads),
            mlp_ratio=ratio(self.mlp_ratio),
        )
        if not len(self.depths) == len(self.num_heads) == PIT_STAGES:
            raise VitlabError(
                f"PiT has {PIT_STAGES} stages, so depth and num_heads need {PIT_STAGES} entries"
            )
        # Pooling is a grouped convolution, one group for each input channel.
        if self.num_heads[1] % self.num_heads[0] or self.num_heads[2] % self.num_heads[1]:
            raise VitlabError(
                f"each PiT stage's num_heads must be a multiple of the one before, not {list(self.num_heads)}"
            )
        whole_number("the last stage's width", self.widths[-1], MAX_WIDTH)
        if hidden_width(self.widths[0], self.mlp_ratio) < 1:
            raise VitlabError(f"mlp_ratio {self.mlp_ratio} leaves an MLP without channels")
        if self.geometry.patch_size % 2:
            raise VitlabError("PiT's stride is half its patch_size, which must therefore be even")

    @property
    def depth(self) -> int:
        return sum(self.depths)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(self.base_dim * heads for heads in self.num_heads)

    @property
    def text(self) -> str:
        """The canonical line, such as `pit:b32:l2-6-4:h2-4-8:r4`."""
        genes = f"l{_joined(self.depths)}:h{_joined(self.num_heads)}:r{_joined([self.mlp_ratio])}"
        return f"{self.family}:b{self.base_dim}:{genes}{self.geometry.suffix}"


Architecture = AutoFormerArch | PitArch
