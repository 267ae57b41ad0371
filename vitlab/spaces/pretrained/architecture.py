"""A sub-network of a pretrained ViT. Its line holds all that builds and costs it, without the backbone."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import MAX_DEPTH, MAX_HEADS, MAX_WIDTH, Geometry, whole_number

# What the head reads, side by side. Only a distilled backbone's own head reads its second token.
POOLINGS = {"cls": ("cls",), "mean": ("mean",), "both": ("cls", "mean"), "pair": ("cls", "second")}
ACTIVATIONS = ("gelu", "gelu_tanh", "quick_gelu", "relu", "silu")
# layer_scale: a learned factor on each branch. gated: SwiGLU. pre_norm: a norm before the first block.
# late_norm: the final norm follows the pooling. grey: it reads one channel.
TRAITS = ("gated", "grey", "late_norm", "layer_scale", "pre_norm")
CHANNEL_STEP = 16

_LINE = re.compile(
    r"pretrained:l(\d+)(?:x([\d-]+))?:(\w+):r(\d+)(?:f(\d+))?:h(\d+):m(\d+):i(\d+):p(\d+):c(\d+)"
    r":of:d(\d+):l(\d+):h(\d+):m(\d+):t(\d+):e([\d.e-]+):([\w+]+):(?:a([1-9]\d*)x([1-9]\d*):)?(.+)"
)


@dataclass(frozen=True, order=True)
class Backbone:
    """The shape of a whole pretrained ViT."""

    name: str
    width: int
    depth: int
    heads: int
    hidden: int  # the channels that an MLP's second layer reads
    prefix_tokens: int = 1
    norm_eps: float = 1e-6
    activation: str = "gelu"
    traits: tuple[str, ...] = ()
    aspect: tuple[int, int] = (1, 1)  # height to width, in lowest terms

    def __post_init__(self) -> None:
        for name, most in (
            ("width", MAX_WIDTH),
            ("depth", MAX_DEPTH),
            ("heads", MAX_HEADS),
            ("prefix_tokens", 256),
        ):
            whole_number(name, getattr(self, name), most)
        whole_number("hidden", self.hidden, 8 * MAX_WIDTH)
        if self.width % self.heads:
            raise VitlabError(f"{self.heads} heads do not divide the width {self.width}")
        for value, choices in ((self.activation, ACTIVATIONS), *((trait, TRAITS) for trait in self.traits)):
            if value not in choices:
                raise VitlabError(unknown_name("part of a backbone", value, choices))

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def short_name(self) -> str:
        """Such as `vit_small` or `dinov2-small`."""
        return re.split(r"[_-]patch", self.name.rstrip("/").rpartition("/")[2])[0]

    @property
    def text(self) -> str:
        shape = f"d{self.width}:l{self.depth}:h{self.heads}:m{self.hidden}:t{self.prefix_tokens}"
        aspect = "" if self.aspect == (1, 1) else "a{}x{}:".format(*self.aspect)
        return f"{shape}:e{self.norm_eps:g}:{'+'.join((self.activation, *self.traits))}:{aspect}{self.name}"


class BlockTokens(NamedTuple):
    """The tokens that a block's attention reads, and how many of them it merges away before its MLP."""

    total: int
    merged: int


@dataclass(frozen=True, order=True)
class PretrainedArch:
    """The first `reach` blocks of `backbone`, less those in `skipped`, which are counted from 0.

    The geometry's size is the longer side of an image.
    """

    family: ClassVar[str] = "pretrained"

    backbone: Backbone
    geometry: Geometry
    reach: int
    heads: int
    hidden: int
    pooling: str = "cls"
    merge: int = 0  # tokens merged in each block
    skipped: tuple[int, ...] = ()
    merge_from: int = 0  # the first block that merges

    def __post_init__(self) -> None:
        whole = self.backbone
        for name, most in (("reach", whole.depth), ("heads", whole.heads), ("hidden", whole.hidden)):
            whole_number(name, getattr(self, name), most)
        if self.pooling not in POOLINGS or (self.pooling == "pair" and whole.prefix_tokens < 2):
            raise VitlabError(unknown_name("pooling", self.pooling, POOLINGS))
        if self.geometry.img_size % self.geometry.patch_size:
            raise VitlabError(f"{self.geometry.img_size} px is no multiple of the patch size")
        if self.merge < 0 or list(self.skipped) != sorted({*self.skipped} & {*range(self.reach - 1)}):
            raise VitlabError(
                "skipped blocks are listed in order and lie before the last; merging is 0 or more"
            )
        if self.merge_from not in range(self.reach if self.merge else 1):
            raise VitlabError(f"block {self.merge_from} cannot be the first to merge: it merges nothing")

    @classmethod
    def whole(cls, backbone: Backbone, geometry: Geometry, pooling: str = "cls") -> Self:
        return cls(backbone, geometry, backbone.depth, backbone.heads, backbone.hidden, pooling)

    def at_size(self, img_size: int) -> Self:
        return replace(self, geometry=replace(self.geometry, img_size=img_size))

    @property
    def blocks(self) -> list[int]:
        return [index for index in range(self.reach) if index not in self.skipped]

    @property
    def depth(self) -> int:
        return self.reach - len(self.skipped)

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of patches, as near to the backbone's aspect as whole patches come."""
        longer, aspect = self.geometry.img_size // self.geometry.patch_size, self.backbone.aspect
        rows, columns = (max(1, round(longer * part / max(aspect))) for part in aspect)
        return rows, columns

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        (rows, columns), patch = self.grid, self.geometry.patch_size
        return 1 if "grey" in self.backbone.traits else 3, rows * patch, columns * patch

    @property
    def patches(self) -> int:
        return math.prod(self.grid)

    @property
    def is_narrowed(self) -> bool:
        return (self.heads, self.hidden) != (self.backbone.heads, self.backbone.hidden)

    @property
    def features(self) -> int:
        """The length of the vector that the head reads."""
        return self.backbone.width * len(POOLINGS[self.pooling])

    @cached_property
    def tokens(self) -> list[BlockTokens]:
        """Of each block. A token merges into one of the other half, so at most half of the patches go."""
        patches, found = self.patches, []
        for index in self.blocks:
            merged = min(self.merge, patches // 2) if index >= self.merge_from else 0
            found.append(BlockTokens(patches + self.backbone.prefix_tokens, merged))
            patches -= merged
        return found

    @property
    def _first_layer_rows(self) -> int:
        return 2 * self.hidden if "gated" in self.backbone.traits else self.hidden

    @cached_property
    def macs(self) -> int:
        whole = self.backbone
        width, inner = whole.width, self.heads * whole.head_width
        total = math.prod(self.input_shape) * width + self.features * self.geometry.num_classes
        for count, merged in self.tokens:
            total += 4 * count * width * inner + 2 * count**2 * inner
            total += (count - merged) * width * (self._first_layer_rows + self.hidden)
            if merged:
                patches = count - whole.prefix_tokens
                total += (patches + 1) // 2 * (patches // 2) * whole.head_width
        return total

    @property
    def flops(self) -> int:
        return self.macs

    @cached_property
    def params(self) -> int:
        whole = self.backbone
        width, inner = whole.width, self.heads * whole.head_width
        block = 3 * inner * (width + 1) + width * (inner + 1) + 4 * width
        block += self._first_layer_rows * (width + 1) + width * (self.hidden + 1)
        block += 2 * width if "layer_scale" in whole.traits else 0
        stem = width * (
            self.input_shape[0] * self.geometry.patch_size**2 + 1 + whole.prefix_tokens + self.patches
        )
        norms = 4 * width if "pre_norm" in whole.traits else 2 * width
        return stem + self.depth * block + norms + (self.features + 1) * self.geometry.num_classes

    @property
    def text(self) -> str:
        """The canonical line: the cut, then `:of:` and the backbone."""
        blocks = f"l{self.reach}x{'-'.join(map(str, self.skipped))}" if self.skipped else f"l{self.reach}"
        size = f"i{self.geometry.img_size}:p{self.geometry.patch_size}:c{self.geometry.num_classes}"
        merging = f"r{self.merge}f{self.merge_from}" if self.merge_from else f"r{self.merge}"
        cut = f"{blocks}:{self.pooling}:{merging}:h{self.heads}:m{self.hidden}:{size}"
        return f"{self.family}:{cut}:of:{self.backbone.text}"

    @property
    def title(self) -> str:
        """In words, such as `vit_tiny at 96 px, 8 blocks, mean pooling`."""
        size = "×".join(map(str, dict.fromkeys(self.input_shape[1:])))
        parts = [f"{self.backbone.short_name} at {size} px", f"{self.depth} blocks"]
        if self.merge:
            late = sum(index >= self.merge_from for index in self.blocks)
            parts.append(f"merging {self.merge}" + (f" in the last {late}" if self.merge_from else ""))
        parts += [f"{self.heads} heads, {self.hidden} MLP channels"] if self.is_narrowed else []
        return ", ".join([*parts, f"{self.pooling} pooling"])


def parse_line(line: str) -> PretrainedArch:
    if not (match := _LINE.fullmatch(line.strip())):
        raise VitlabError(f"{line!r} is no line of the pretrained family; candidates.csv has examples")
    reach, skipped, pooling, *numbers, eps, parts, rows, columns, name = match.groups()
    merge, first, heads, hidden, size, patch, classes, width, depth, all_heads, all_hidden, prefix = (
        int(number or 0) for number in numbers
    )
    activation, *traits = parts.split("+")
    try:
        gaps, norm_eps = tuple(map(int, skipped.split("-"))) if skipped else (), float(eps)
    except ValueError as error:
        raise VitlabError(f"{line!r} has a malformed number") from error
    aspect = int(rows or 1), int(columns or 1)
    backbone = Backbone(
        name, width, depth, all_heads, all_hidden, prefix, norm_eps, activation, tuple(traits), aspect
    )
    return PretrainedArch(
        backbone, Geometry(size, patch, classes), int(reach), heads, hidden, pooling, merge, gaps, first
    )
