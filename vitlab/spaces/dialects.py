"""Architectures as vitlab and other projects write them.

These functions take and give values. Files are in `vitlab.benchmarks.architecture_files`, because this
package does not import `storage`.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import IMAGENET, Architecture
from vitlab.spaces.family import Fields
from vitlab.spaces.genes import from_fields, stated_sizes
from vitlab.spaces.keys import SPACE_KEYS, WRAPPER_KEYS, folded, missing_genes, standard_fields, standard_name
from vitlab.spaces.lines import from_line, from_tuple
from vitlab.spaces.numerals import number, shown
from vitlab.spaces.registry import families, family_of

FORMAT = 1


def parse_architecture(value: Any) -> Architecture:
    """Return the architecture in a canonical line, a log tuple or a mapping of any known form."""
    return recognise(value)[0]


def recognise(value: Any) -> tuple[Architecture, str]:
    """Return the architecture in `value`, and the name of the form that it has there."""
    if isinstance(value, str):
        return from_line(value)
    if isinstance(value, list | tuple):
        return from_tuple(value)
    if isinstance(value, Mapping):
        return _from_mapping(value)
    raise VitlabError(f"{shown(value)} is not an architecture; expected a mapping, a line or a tuple")


def to_mapping(arch: Architecture) -> dict[str, Any]:
    """Return vitlab's own form of `arch`, in plain values."""
    dialect = family_of(arch).dialect
    if dialect is None:
        return {"format": FORMAT, "arch": arch.text}
    geometry = {} if arch.geometry == IMAGENET else asdict(arch.geometry)
    return {"format": FORMAT, "space": arch.family, **dialect.write(arch), **geometry}


def _from_mapping(mapping: Mapping[Any, Any]) -> tuple[Architecture, str]:
    fields = standard_fields(mapping)
    _check_format(fields)
    refuse_other_family(mapping)
    _refuse_space(fields)
    wrapper = next((name for name in WRAPPER_KEYS if name in fields), None)
    missing = missing_genes(fields)
    if wrapper and (missing or wrapper == "retrain"):
        return _from_wrapper(fields, wrapper)
    if missing:
        keys = ", ".join(map(str, list(mapping)[:12])) or "none"
        raise VitlabError(
            f"is no architecture: it has no value for {' or '.join(missing)} (its keys: {keys})"
        )
    arch = from_fields(fields)
    if wrapper and _contradicts(fields[wrapper], arch):
        raise VitlabError(f"{wrapper} and the keys beside it describe different architectures; keep one")
    return arch, _form([key for key in mapping if folded(key) != "retrain"], arch)


def _from_wrapper(fields: Fields, wrapper: str) -> tuple[Architecture, str]:
    try:
        arch, form = recognise(fields[wrapper])
    except VitlabError as error:
        raise VitlabError(f"{'RETRAIN' if wrapper == 'retrain' else wrapper}: {error}") from error
    sizes = stated_sizes(fields)
    for name, size in sizes.items():
        inner = getattr(arch.geometry, name)
        if inner not in (size, getattr(IMAGENET, name)):
            raise VitlabError(f"{name} is {size}, but {inner} inside {wrapper}; keep one")
    if sizes:
        arch = replace(arch, geometry=replace(arch.geometry, **sizes))
    if wrapper == "retrain":
        form = _form([wrapper], arch)
    return arch, form


def _contradicts(value: Any, arch: Architecture) -> bool:
    with suppress(VitlabError):  # beside a full set of genes, `arch` is often only a label
        return replace(parse_architecture(value), geometry=arch.geometry) != arch
    return False


def _check_format(fields: Fields) -> None:
    version = number("format", fields.get("format", FORMAT))
    if version > FORMAT:
        raise VitlabError(f"has format {version}, and this vitlab reads up to {FORMAT}; update vitlab")
    if version != FORMAT:
        raise VitlabError(f"format must be {FORMAT}, not {version}")


def _has_windows(mapping: Mapping[Any, Any], nesting: int = 2) -> bool:
    """Return whether the mapping, or a section of it, states a width and the size of attention windows."""
    fields = {standard_name(key) or folded(key): value for key, value in mapping.items()}
    if "embed_dim" in fields and any(fields.get(key) for key in ("windowsize", "windowsizes")):
        return True
    is_whole = not missing_genes(fields)  # its sections then describe other things
    sections = [] if is_whole else [own for own in mapping.values() if isinstance(own, Mapping)]
    return nesting > 0 and any(_has_windows(section, nesting - 1) for section in sections)


def refuse_other_family(mapping: Mapping[Any, Any]) -> None:
    if _has_windows(mapping):
        raise VitlabError(
            "describes a staged architecture with attention windows, such as S3's or Swin's, and vitlab has "
            f"no such family; it has {', '.join(families())}, and docs/extending.md shows how to add one"
        )


def _refuse_space(fields: Fields) -> None:
    if "retrain" in fields:
        return
    # As plain text, `supernet` only names where an architecture came from.
    if any(isinstance(fields.get(block), Mapping) for block in SPACE_KEYS):
        raise VitlabError("is a search space, not an architecture: it has no RETRAIN block")
    if "family" in fields:
        raise VitlabError("is a search space, not an architecture: it has the key `family`, not `space`")


def _form(keys: Iterable[Any], arch: Architecture) -> str:
    marks, dialect = {"", *map(folded, keys)}, family_of(arch).dialect
    if "space" in marks or dialect is None:
        return "vitlab mapping"
    return next((form for mark, form in dialect.forms.items() if mark in marks), "vitlab mapping")
