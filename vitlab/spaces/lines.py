"""Architectures on one line: vitlab's canonical text, and a tuple of numbers from a log."""

import re
from collections.abc import Sequence
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.numerals import numbers, shown, without_numpy
from vitlab.spaces.registry import FAMILY_NAME, families, family_named

_PREFIX = re.compile(rf"\s*({FAMILY_NAME}):(?=[^\s/\\])", re.IGNORECASE)
_FOUR_OR_MORE = r"\s*[\d.]+\s*(?:,\s*[\d.]+\s*){3,},?\s*"


def family_prefix(text: str) -> str | None:
    """Return the word that stands where a canonical line has its family, known or not."""
    match = _PREFIX.match(text)
    return match[1].lower() if match else None


def is_canonical(text: str) -> bool:
    """Return whether `text` starts as a known family's canonical line does. The rest may be wrong."""
    return family_prefix(text) in families()


def find_tuples(text: str) -> list[str]:
    """Return the log tuples in `text`: in parentheses anywhere, or else the whole of it."""
    text = without_numpy(text).strip()
    return re.findall(rf"\(({_FOUR_OR_MORE})\)", text) or re.findall(rf"^\[?({_FOUR_OR_MORE})\]?$", text)


def from_line(text: str) -> tuple[Architecture, str]:
    """Return the architecture in `text`, and the name of its form."""
    text, tuples = text.strip(), find_tuples(text)
    if (name := family_prefix(text)) and (name in families() or not tuples):
        family = family_named(name)
        try:
            return family.parse(text), "canonical line"
        except ValueError as error:
            raise VitlabError(
                f"{shown(text)} is not of the form {family.example}, "
                "which may end in a geometry such as :i32:p4:c10"
            ) from error
    found = {tuple(numbers("the tuple", f"({entries})")) for entries in tuples}
    if len(found) > 1:
        raise VitlabError(f"holds {len(found)} different log tuples; keep one")
    if not found:
        example = next(iter(families().values())).example
        raise VitlabError(
            f"{shown(text)} is neither a line such as {example} nor a tuple (depth, *ratios, *heads, width)"
        )
    return from_tuple(found.pop())


def from_tuple(entries: Sequence[Any]) -> tuple[Architecture, str]:
    """Return the architecture in a log tuple, as the first family that has such tuples reads it."""
    readers = (family.dialect.read_tuple for family in families().values() if family.dialect)
    return next(filter(None, readers))(entries)
