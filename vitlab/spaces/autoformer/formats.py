"""AutoFormer's architectures as lines, mappings and the tuples in its log."""

import re
from collections.abc import Sequence
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import MAX_DEPTH, MAX_WIDTH, Geometry, split_geometry
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.family import Fields
from vitlab.spaces.numerals import is_bare_number, is_single, number, numbers, shared_size, whole

FORMS = {
    "retrain": "AutoFormer RETRAIN block",
    "mlpratio0": "NNI mapping",
    "layernum": "OoD-ViT-NAS mapping",
    "hiddendim": "ViT-Bench AutoFormer mapping",
    "": "vitlab mapping",
}


def from_line(kind: type[AutoFormerArch], text: str) -> AutoFormerArch:
    genes, geometry = split_geometry(text.lower())
    if not (match := re.fullmatch(rf"{kind.family}:d(\d+):h([\d-]+):r([\d.e-]+)", genes)):
        raise ValueError(text)
    heads = tuple(map(int, match[2].split("-")))
    return kind(int(match[1]), heads, tuple(numbers("mlp_ratio", match[3])), geometry)


def from_tuple(entries: Sequence[Any]) -> tuple[AutoFormerArch, str]:
    """Return the architecture in `(depth, *ratios, *heads, width)`, and the name of that form."""
    values = numbers("the tuple", entries)
    depth = whole("the tuple's first entry, the depth,", values[0], MAX_DEPTH)
    if len(values) != 2 * depth + 2:
        raise VitlabError(
            f"a tuple (depth, *ratios, *heads, width) of depth {depth} has {2 * depth + 2} entries, "
            f"not {len(values)}"
        )
    ratios, heads = tuple(values[1 : depth + 1]), tuple(values[depth + 1 : -1])
    return AutoFormerArch(values[-1], heads, ratios), "AutoFormer log tuple"


def to_fields(arch: AutoFormerArch) -> Fields:
    ratios = [number("mlp_ratio", ratio) for ratio in arch.mlp_ratio]
    return {"embed_dim": arch.embed_dim, "num_heads": list(arch.num_heads), "mlp_ratio": ratios}


def from_fields(kind: type[AutoFormerArch], fields: Fields, geometry: Geometry) -> AutoFormerArch:
    depth = whole("depth", fields["depth"], MAX_DEPTH) if "depth" in fields else None
    heads, ratios = (_per_block(fields, name, depth) for name in ("num_heads", "mlp_ratio"))
    if is_bare_number(heads) and is_single(ratios):
        if depth is None:
            raise VitlabError("num_heads and mlp_ratio are single numbers; add depth, or list every block's")
        heads, ratios = [heads] * depth, [ratios] * depth
    heads = numbers("num_heads", heads)
    ratios = numbers("mlp_ratio", ratios, decimal_commas=True)
    for name, entries in (("num_heads", heads), ("mlp_ratio", ratios)):
        if depth is not None and len(entries) != depth:
            raise VitlabError(
                f"the depth is {depth}, but {name} lists {len(entries)}; give one for each block"
            )
    width = shared_size("embed_dim", fields["embed_dim"], MAX_WIDTH, count=len(heads))
    return kind(width, tuple(heads), tuple(ratios), geometry)


def _per_block(fields: Fields, name: str, depth: int | None) -> Any:
    """Return the value of `name`, or NNI's `name_0`, `name_1`, … without the padding past the depth."""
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
