"""From the fields of a mapping, under their standard names, to an architecture."""

from typing import Any

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import (
    MAX_CLASSES,
    MAX_DEPTH,
    MAX_HEADS,
    MAX_IMAGE_SIZE,
    MAX_WIDTH,
    PIT_STAGES,
    Architecture,
    AutoFormerArch,
    Geometry,
    PitArch,
    VitBenchArch,
    as_family,
)
from vitlab.spaces.keys import GEOMETRY_KEYS, folded
from vitlab.spaces.numerals import is_bare_number, is_single, number, numbers, shown, whole, wholes

Fields = dict[str, Any]

_FAMILIES = (AutoFormerArch.family, PitArch.family, VitBenchArch.family)


def from_fields(fields: Fields) -> Architecture:
    """The architecture of a mapping that has a width, heads and ratios. `base_dim` marks a PiT."""
    if "base_dim" in fields and "embed_dim" in fields:
        raise VitlabError("has both AutoFormer's embed_dim and PiT's base_dim; keep one")
    family, width = ("pit", "base_dim") if "base_dim" in fields else ("autoformer", "embed_dim")
    if "space" in fields:
        # The name of a space, such as autoformer_tiny, also gives the family.
        stated = [name for name in _FAMILIES if name in folded(str(fields["space"]))]
        if not stated:
            raise VitlabError(unknown_name("space", fields["space"], _FAMILIES))
        if stated[-1] == VitBenchArch.family:  # as in vitbench_autoformer, or vitbench_pit
            stated = [name for name in stated if name != AutoFormerArch.family][:1]
            family = family if family == "pit" else VitBenchArch.family
        if stated != [family]:
            raise VitlabError(f"space is {shown(fields['space'])}, but {width} belongs to {family}")
    geometry = Geometry(**stated_sizes(fields))
    return _pit(fields, geometry) if family == "pit" else as_family(_autoformer(fields, geometry), family)


def stated_sizes(fields: Fields) -> dict[str, int]:
    """Return the parts of a geometry that `fields` gives."""
    limits = dict(zip(GEOMETRY_KEYS, (MAX_IMAGE_SIZE, MAX_IMAGE_SIZE, MAX_CLASSES), strict=True))
    return {name: _shared_size(name, fields[name], most) for name, most in limits.items() if name in fields}


def _autoformer(fields: Fields, geometry: Geometry) -> AutoFormerArch:
    depth = whole("depth", fields["depth"], MAX_DEPTH) if "depth" in fields else None
    heads, ratios = (_per_block(fields, name, depth) for name in ("num_heads", "mlp_ratio"))
    if is_bare_number(heads) and is_single(ratios):
        if depth is None:
            raise VitlabError("num_heads and mlp_ratio are single numbers; add depth, or list every block's")
        heads, ratios = [heads] * depth, [ratios] * depth
    heads = wholes("num_heads", heads, MAX_HEADS)
    ratios = numbers("mlp_ratio", ratios, decimal_commas=True)
    for name, entries in (("num_heads", heads), ("mlp_ratio", ratios)):
        if depth is not None and len(entries) != depth:
            raise VitlabError(
                f"the depth is {depth}, but {name} lists {len(entries)}; give one for each block"
            )
    width = _shared_size("embed_dim", fields["embed_dim"], MAX_WIDTH, count=len(heads))
    return AutoFormerArch(width, tuple(heads), tuple(ratios), geometry)


def _pit(fields: Fields, geometry: Geometry) -> PitArch:
    for name in ("depth", "num_heads", "mlp_ratio"):
        if name not in fields:
            raise VitlabError(f"has PiT's base_dim but no {name}")
    ratio = fields["mlp_ratio"]
    ratios = [number("mlp_ratio", ratio)] if is_single(ratio) else numbers("mlp_ratio", ratio, True)
    if len(set(ratios)) > 1:
        raise VitlabError(f"a PiT has one mlp_ratio for the whole network, not {shown(ratios)}")
    return PitArch(
        _shared_size("base_dim", fields["base_dim"], MAX_WIDTH, count=PIT_STAGES),
        tuple(wholes("depth", fields["depth"], MAX_DEPTH)),
        tuple(wholes("num_heads", fields["num_heads"], MAX_HEADS)),
        ratios[0],
        geometry,
    )


def _per_block(fields: Fields, name: str, depth: int | None) -> Any:
    """The value of `name`, or NNI's `name_0`, `name_1`, … without the padding past the depth."""
    if not any(key.startswith(f"{name}_") for key in fields):
        return fields[name]
    if name in fields:
        raise VitlabError(f"has {name} both as a list and block by block; keep one")
    if depth is None:
        raise VitlabError(f"has {name}_0, {name}_1, … but no depth to say where the padding starts")
    keys = [f"{name}_{block}" for block in range(depth)]
    for key in keys:
        if key not in fields:
            raise VitlabError(f"the depth is {depth}, but {key} is missing; blocks count from 0")
    return [number(key, fields[key]) for key in keys]


def _shared_size(name: str, value: Any, most: int, count: int | None = None) -> int:
    """Parse a size that the whole network shares. Some dialects repeat it `count` times."""
    entries = [whole(name, value, most)] if is_single(value) else wholes(name, value, most)
    if len(set(entries)) > 1:
        raise VitlabError(f"{name} must be the same throughout, but lists {shown(sorted(set(entries)))}")
    if count is not None and len(entries) not in (1, count):
        raise VitlabError(f"{name} has {len(entries)} entries, where 1 or {count} would fit num_heads")
    return entries[0]
