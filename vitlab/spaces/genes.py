"""From the fields of a mapping, under their standard names, to a family and a geometry."""

from collections.abc import Mapping
from typing import Any

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import MAX_CLASSES, MAX_IMAGE_SIZE, Architecture, Geometry
from vitlab.spaces.family import Dialect, Fields
from vitlab.spaces.keys import GEOMETRY_KEYS, folded
from vitlab.spaces.numerals import shared_size, shown
from vitlab.spaces.registry import families


def dialects() -> dict[str, Dialect]:
    """Return the dialect of each family that has one, by the family's name."""
    return {name: family.dialect for name, family in families().items() if family.dialect}


def families_with_width(fields: Mapping[str, Any]) -> list[str]:
    """Return the names of the families whose key for the width is among `fields`."""
    return [name for name, dialect in dialects().items() if dialect.width_key in fields]


def from_fields(fields: Fields) -> Architecture:
    """Return the architecture of a mapping that has a width, heads and ratios."""
    known, fitting = dialects(), families_with_width(fields)
    width, *others = dict.fromkeys(known[name].width_key for name in fitting)
    if others:
        raise VitlabError(f"has both {width} and {others[0]}, which belong to different families; keep one")
    family = fitting[0]
    if "space" in fields:
        # A space's name may hold that of its family, and before it that of a variant with the same genes.
        space = folded(str(fields["space"]))
        stated = [name for name in known if folded(name) in space]
        if not stated:
            raise VitlabError(unknown_name("space", fields["space"], sorted(known)))
        if max(stated, key=lambda name: space.find(folded(name))) not in fitting:
            raise VitlabError(f"space is {shown(fields['space'])}, but {width} belongs to {family}")
        family = [name for name in fitting if name in stated][-1]
    return known[family].read(fields, Geometry(**stated_sizes(fields)))


def stated_sizes(fields: Mapping[str, Any]) -> dict[str, int]:
    """Return the parts of a geometry that `fields` gives."""
    limits = dict(zip(GEOMETRY_KEYS, (MAX_IMAGE_SIZE, MAX_IMAGE_SIZE, MAX_CLASSES), strict=True))
    return {name: shared_size(name, fields[name], most) for name, most in limits.items() if name in fields}
