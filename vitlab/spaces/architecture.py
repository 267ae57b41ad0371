"""What an architecture is, and the parts that all families share."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Protocol, runtime_checkable

from vitlab.errors import VitlabError

# Far above real networks; they turn a slipped digit into a message instead of an allocation.
MAX_WIDTH = 16_384
MAX_DEPTH = 256
MAX_HEADS = 256
MAX_RATIO = 64
MAX_IMAGE_SIZE = 4_096
MAX_CLASSES = 1_000_000


def whole_number(name: str, value: Any, most: int) -> int:
    """Return `value` as an int from 1 to `most`. 4.0 counts as 4."""
    if type(value) is int and 1 <= value <= most:
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or value < 1 or not value <= most or value % 1:
        raise VitlabError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
    return int(float(value))


def ratio(value: Any) -> float:
    """Return `value` as an MLP ratio."""
    if type(value) is float and 0 < value <= MAX_RATIO:
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= MAX_RATIO:
        raise VitlabError(f"mlp_ratio must be a number above 0 and at most {MAX_RATIO}, not {value!r}")
    return float(value)


def hidden_width(width: int, mlp_ratio: float) -> int:
    """Return M, the width of an MLP's hidden layer."""
    return math.floor(width * mlp_ratio)


def store_fields(frozen: object, **fields: object) -> None:
    """Set fields of a frozen dataclass, from its `__post_init__`."""
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def joined(numbers: Iterable[float]) -> str:
    """Return `numbers` as a canonical line has them, such as `3.5-4`."""
    return "-".join([str(number).removesuffix(".0") for number in numbers])


@dataclass(frozen=True, order=True, slots=True)
class Geometry:
    """What a network reads and predicts. The default is ImageNet's."""

    img_size: int = 224
    patch_size: int = 16
    num_classes: int = 1000

    def __post_init__(self) -> None:
        img_size = whole_number("img_size", self.img_size, MAX_IMAGE_SIZE)
        store_fields(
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


def split_geometry(line: str) -> tuple[str, Geometry]:
    """Return a canonical line without its `Geometry.suffix`, and that geometry."""
    match = re.search(r":i(\d+):p(\d+):c(\d+)$", line)
    return (line[: match.start()], Geometry(*map(int, match.groups()))) if match else (line, IMAGENET)


@runtime_checkable
class Architecture(Protocol):
    """One network's description: a frozen dataclass with the field `geometry`, valid outside any space.

    It may also offer `shapes`, a `BlockShape` for each block, or `genes`, a mapping from names to numbers.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    family: ClassVar[str]

    def __hash__(self) -> int: ...

    @property
    def text(self) -> str:
        """The canonical line: the family, a colon, and all that tells this architecture from others."""

    @property
    def geometry(self) -> Geometry: ...

    @property
    def depth(self) -> int:
        """The number of blocks."""

    @property
    def params(self) -> int: ...

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one image."""

    @property
    def flops(self) -> int:
        """The FLOPs by the convention of the family's own benchmarks; usually `macs`."""


def input_shape(arch: Architecture) -> tuple[int, int, int]:
    """Return channels, height and width: an RGB square, unless `arch` has an `input_shape` of its own."""
    return getattr(arch, "input_shape", (3, arch.geometry.img_size, arch.geometry.img_size))
