"""A space from its fields, as vitlab's or AutoFormer's YAML states them."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, TypeVar

from vitlab.errors import VitlabError, unknown_name
from vitlab.spaces.architecture import (
    AUTOFORMERS,
    MAX_DEPTH,
    MAX_HEADS,
    MAX_WIDTH,
    AutoFormerArch,
    Geometry,
    PitArch,
    ratio,
)
from vitlab.spaces.genes import stated_sizes
from vitlab.spaces.keys import GEOMETRY_KEYS
from vitlab.spaces.numerals import number, whole
from vitlab.spaces.space import AutoFormerSpace, PitSpace, Space, is_slice, uniform_arch

SPACE_FORMAT = 1
MAX_PIT_SPACE = 100_000  # PiT spaces are enumerated
_AUTOFORMER_GENES = ("embed_dim", "depth", "num_heads", "mlp_ratio")
_GENES = {
    **dict.fromkeys(AUTOFORMERS, _AUTOFORMER_GENES),
    PitArch.family: ("base_dim", *_AUTOFORMER_GENES[1:]),
}
_WEIGHT_KEYS = ("checkpoint", "qkv_order")  # they share a config group with the space
Choice = TypeVar("Choice", int, float, tuple[int, ...])


def parse_space(fields: Any, default_name: str = "custom") -> Space:
    if not isinstance(fields, Mapping):
        raise VitlabError("a space is a mapping from each gene to its choices")
    if "SEARCH_SPACE" in fields:
        fields = _from_autoformer_yaml(fields)
    if fields.get("format", SPACE_FORMAT) != SPACE_FORMAT:
        raise VitlabError(f"format {fields['format']!r} is unknown; this vitlab reads format {SPACE_FORMAT}")
    if "RETRAIN" in fields or "space" in fields:
        raise VitlabError("this is one architecture, not a space of them")
    family = str(
        fields.get("family") or (PitArch.family if "base_dim" in fields else AutoFormerArch.family)
    ).lower()
    if family not in _GENES:
        raise VitlabError(unknown_name("family", family, _GENES))
    valid = ["format", "name", "family", *_GENES[family], *GEOMETRY_KEYS]
    valid += ["largest"] * (family in AUTOFORMERS)
    for key in fields:
        if key not in (*valid, *_WEIGHT_KEYS):
            raise VitlabError(unknown_name("key", key, valid))
    geometry = Geometry(**stated_sizes(fields))
    name = str(fields.get("name", default_name))
    if family in AUTOFORMERS:
        return _autoformer_space(name, fields, geometry, family)
    return _pit_space(name, fields, geometry)


def _from_autoformer_yaml(document: Mapping[str, Any]) -> dict[str, Any]:
    def genes(block: str) -> dict[str, Any]:
        if not isinstance(document[block], Mapping):
            raise VitlabError(f"{block} must hold {', '.join(_AUTOFORMER_GENES).upper()}")
        return {str(key).lower(): value for key, value in document[block].items()}

    return genes("SEARCH_SPACE") | ({"largest": genes("SUPERNET")} if "SUPERNET" in document else {})


def _ratio(value: Any) -> float:
    return ratio(number("mlp_ratio", value))


def _choices(fields: Mapping[str, Any], key: str, parse: Callable[[Any], Choice]) -> tuple[Choice, ...]:
    values = fields.get(key)
    if values is None or values == []:
        raise VitlabError(f"{key} has no choices; list at least one")
    return tuple(sorted({parse(value) for value in (values if isinstance(values, list) else [values])}))


def _autoformer_space(
    name: str, fields: Mapping[str, Any], geometry: Geometry, family: str
) -> AutoFormerSpace:
    widths = _choices(fields, "embed_dim", lambda value: whole("embed_dim", value, MAX_WIDTH))
    depths = _choices(fields, "depth", lambda value: whole("depth", value, MAX_DEPTH))
    heads = _choices(fields, "num_heads", lambda value: whole("num_heads", value, MAX_HEADS))
    ratios = _choices(fields, "mlp_ratio", _ratio)
    for width, count in product(widths, heads):  # each checks that its heads and its MLP can be built
        uniform_arch(width, 1, count, ratios[0], geometry, family)
    supernet = biggest = uniform_arch(widths[-1], depths[-1], heads[-1], ratios[-1], geometry, family)
    if (largest := fields.get("largest")) is not None:
        if not isinstance(largest, Mapping) or set(largest) != set(_AUTOFORMER_GENES):
            raise VitlabError(f"largest must hold one value each for {', '.join(_AUTOFORMER_GENES)}")
        stated = uniform_arch(
            whole("embed_dim", largest["embed_dim"], MAX_WIDTH),
            whole("depth", largest["depth"], MAX_DEPTH),
            whole("num_heads", largest["num_heads"], MAX_HEADS),
            _ratio(largest["mlp_ratio"]),
            geometry,
            family,
        )
        # Widening a bundled space on the command line should not also need its supernet restated.
        supernet = stated if is_slice(biggest, stated) else biggest
    return AutoFormerSpace(name, widths, depths, heads, ratios, supernet)


def _pit_space(name: str, fields: Mapping[str, Any], geometry: Geometry) -> PitSpace:
    def triples(key: str, most: int) -> tuple[tuple[int, ...], ...]:
        def parse(triple: Any) -> tuple[int, ...]:
            if not isinstance(triple, list):
                raise VitlabError(f"{key} lists triples, one entry a stage, such as [[2, 4, 8], [4, 4, 8]]")
            return tuple(whole(key, entry, most) for entry in triple)

        return _choices(fields, key, parse)

    space = PitSpace(
        name,
        _choices(fields, "base_dim", lambda value: whole("base_dim", value, MAX_WIDTH)),
        triples("depth", MAX_DEPTH),
        triples("num_heads", MAX_HEADS),
        _choices(fields, "mlp_ratio", _ratio),
        geometry,
    )
    if space.size > MAX_PIT_SPACE:
        raise VitlabError(
            f"the space has {space.size:,} architectures; a PiT space may have {MAX_PIT_SPACE:,}"
        )
    list(space)  # each member checks itself
    return space
