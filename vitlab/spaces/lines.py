"""Architectures on one line: vitlab's canonical text, and the tuple in AutoFormer's log."""

import re
from collections.abc import Sequence
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import (
    AUTOFORMERS,
    IMAGENET,
    MAX_DEPTH,
    MAX_HEADS,
    MAX_WIDTH,
    Architecture,
    AutoFormerArch,
    Geometry,
    PitArch,
)
from vitlab.spaces.numerals import number, numbers, shown, whole, wholes, without_numpy

LOG_TUPLE = "AutoFormer log tuple"
EXAMPLES = {
    **{family: f"{family}:d192:h3-4:r3.5-4" for family in AUTOFORMERS},
    "pit": "pit:b32:l2-6-4:h2-4-8:r4",
}

_FAMILY = re.compile(rf"({'|'.join(EXAMPLES)}):(?=\S)", re.IGNORECASE)
_GENES = {
    **{family: rf"{family}:d(\d+):h([\d-]+):r([\d.e-]+)" for family in AUTOFORMERS},
    "pit": r"pit:b(\d+):l([\d-]+):h([\d-]+):r([\d.e-]+)",
}
_GEOMETRY = r"(?::i(?P<img_size>\d+):p(?P<patch_size>\d+):c(?P<num_classes>\d+))?"
_FOUR_OR_MORE = r"\s*[\d.]+\s*(?:,\s*[\d.]+\s*){3,},?\s*"


def is_canonical(text: str) -> bool:
    """Whether `text` starts as a canonical line does. The rest may still be wrong."""
    return bool(_FAMILY.match(text.strip()))


def find_tuples(text: str) -> list[str]:
    """The log tuples in `text`: in parentheses anywhere, or else the whole of it."""
    text = without_numpy(text).strip()
    return re.findall(rf"\(({_FOUR_OR_MORE})\)", text) or re.findall(rf"^\[?({_FOUR_OR_MORE})\]?$", text)


def from_line(text: str) -> tuple[Architecture, str]:
    """The architecture in `text`, and the name of its form."""
    if family := _FAMILY.match(text.strip()):
        return _from_canonical(text.strip().lower(), family[1].lower()), "canonical line"
    found = {tuple(numbers("the tuple", f"({entries})")) for entries in find_tuples(text)}
    if len(found) > 1:
        raise VitlabError(f"holds {len(found)} different log tuples; keep one")
    if not found:
        raise VitlabError(
            f"{shown(text.strip())} is neither a line such as {EXAMPLES['autoformer']} "
            "nor a tuple (depth, *ratios, *heads, width)"
        )
    return from_tuple(found.pop()), LOG_TUPLE


def from_tuple(entries: Sequence[Any]) -> AutoFormerArch:
    """Return the architecture in `(depth, *ratios, *heads, width)`."""
    values = numbers("the tuple", entries)
    depth = whole("the tuple's first entry, the depth,", values[0], MAX_DEPTH)
    if len(values) != 2 * depth + 2:
        raise VitlabError(
            f"a tuple (depth, *ratios, *heads, width) of depth {depth} has {2 * depth + 2} entries, "
            f"not {len(values)}"
        )
    heads = wholes("num_heads", values[depth + 1 : -1], MAX_HEADS)
    width = whole("the tuple's last entry, the width,", values[-1], MAX_WIDTH)
    return AutoFormerArch(width, tuple(heads), tuple(values[1 : depth + 1]))


def _from_canonical(text: str, family: str) -> Architecture:
    match = re.fullmatch(_GENES[family] + _GEOMETRY, text)
    if not match:
        raise VitlabError(
            f"{shown(text)} is not of the form {EXAMPLES[family]}, "
            "which may end in a geometry such as :i32:p4:c10"
        )
    sizes = {name: int(number(name, size)) for name, size in match.groupdict().items() if size}
    geometry = Geometry(**sizes) if sizes else IMAGENET
    *genes, heads_text, ratios = match.groups()[:-3]
    heads = tuple(wholes("num_heads", heads_text, MAX_HEADS))
    if family == "pit":
        depths = tuple(wholes("depth", genes[1], MAX_DEPTH))
        base_dim = whole("base_dim", genes[0], MAX_WIDTH)
        return PitArch(base_dim, depths, heads, number("mlp_ratio", ratios), geometry)
    width = whole("embed_dim", genes[0], MAX_WIDTH)
    return AUTOFORMERS[family](width, heads, tuple(numbers("mlp_ratio", ratios)), geometry)
