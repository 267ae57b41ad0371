"""The keys of an architecture's mapping, under all their spellings."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.numerals import is_bare_number, is_blank, shown

GEOMETRY_KEYS = ("img_size", "patch_size", "num_classes")
WRAPPER_KEYS = ("retrain", "net_setting", "arch")
SPACE_KEYS = ("search_space", "supernet")
NEEDED_COLUMNS = "the column arch, or with embed_dim (or base_dim), num_heads and mlp_ratio"

_LABEL_KEYS = ("family", "format", "retrain", *SPACE_KEYS)
_SYNONYMS = {
    "embed_dim": ("embed_dims", "embedding_dim", "hidden_dim"),
    "base_dim": ("base_dims",),
    "depth": ("depths", "layer_num", "num_layers"),
    "num_heads": ("num_head", "heads"),
    "mlp_ratio": ("mlp_ratios",),
    "img_size": ("image_size", "input_size"),
    "patch_size": (),
    "num_classes": ("nb_classes", "n_classes"),
    "arch": ("architecture",),
    **dict.fromkeys(("retrain", "net_setting", "space", "format", "family", "search_space", "supernet"), ()),
}


@lru_cache(maxsize=4096, typed=True)
def folded(key: object) -> str:
    """Return `key` without case, spaces and punctuation, so that `MLP Ratio` equals `mlp_ratio`."""
    return re.sub(r"[\W_]+", "", str(key).casefold())


_NAMES = {folded(spelling): name for name, others in _SYNONYMS.items() for spelling in (name, *others)}


@lru_cache(maxsize=4096, typed=True)
def standard_name(key: object) -> str | None:
    """Return vitlab's name for `key`, such as `num_heads` or NNI's `num_heads_0`, if it has one."""
    per_block = re.fullmatch(r"(\D+)(\d{1,3})", folded(key))
    if per_block and (name := _NAMES.get(per_block[1])) in ("num_heads", "mlp_ratio"):
        return f"{name}_{int(per_block[2])}"
    return _NAMES.get(folded(key))


def standard_fields(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the entries that are not blank, under vitlab's names. Foreign keys are left out."""
    fields: dict[str, Any] = {}
    spellings: dict[str, Any] = {}
    for key, value in mapping.items():
        name = standard_name(key)
        if name is None and value is None and not isinstance(key, str):
            raise VitlabError(f"{shown(key)} stands alone; write lists in brackets and decimals with a point")
        if name is None or is_blank(value):
            continue
        if name in fields and fields[name] != value:
            raise VitlabError(f"{spellings[name]} and {key} mean the same but differ; keep one")
        fields[name], spellings[name] = value, key
    # A missing gene is an error anyway, but these have defaults, behind which a typo would hide.
    for key in mapping:
        if (meant := _misspelt_option(key)) and meant not in fields:
            raise VitlabError(f"unknown key {shown(key)} (did you mean {meant}?)")
    return fields


def missing_genes(names: Iterable[str | None]) -> list[str]:
    """Return which of the width, the heads and the ratios are not among these standard names."""
    given = {"embed_dim" if name == "base_dim" else re.sub(r"_\d+$", "", name) for name in names if name}
    return [gene for gene in ("embed_dim", "num_heads", "mlp_ratio") if gene not in given]


def is_structural(key: object, cell: Any) -> bool:
    """Return whether a table's cell describes the architecture. A column `family` is only a label."""
    name = standard_name(key)
    return name is not None and (name not in _LABEL_KEYS or isinstance(cell, dict))


def has_blank_gene(row: Mapping[Any, Any]) -> bool:
    """Return whether a table's row is blank in a cell that its architecture needs."""
    blank = {standard_name(key) for key, cell in row.items() if is_blank(cell)} - {
        None,
        "space",
        *GEOMETRY_KEYS,
    }
    return "depth" in blank or (bool(blank) and not describes_architecture(standard_fields(row)))


def describes_architecture(keys: Iterable[object]) -> bool:
    """Return whether a mapping or a table with these keys has all that an architecture needs."""
    names = {standard_name(key) for key in keys}
    return bool(names.intersection(WRAPPER_KEYS)) or not missing_genes(names)


def column_of_rows(columns: Mapping[Any, dict[Any, Any]]) -> dict[Any, Any] | None:
    """Return the column with a cell for each architecture, or None if `columns` are one architecture's."""
    found = next(
        (cells for key, cells in columns.items() if standard_name(key) in ("num_heads", "arch")), None
    )
    # One architecture's num_heads are numbers, where a column of them has a list or text in each row.
    if not found or any(map(standard_name, found)):
        return None
    return None if all(map(is_bare_number, found.values())) else found


@lru_cache(maxsize=4096, typed=True)
def _misspelt_option(key: object) -> str | None:
    if standard_name(key):
        return None
    nearest = get_close_matches(folded(key), [*map(folded, GEOMETRY_KEYS), "batchsize"], n=1, cutoff=0.8)
    return _NAMES.get(nearest[0]) if nearest else None  # batch_size is one letter off, and no typo
