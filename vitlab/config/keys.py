"""Nested config values as dotted keys."""

from collections.abc import Iterable, Mapping
from typing import Any


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return each value under its dotted key. An empty section counts as a value."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        flat |= flattened(value, f"{key}.") if isinstance(value, Mapping) and value else {key: value}
    return flat


def is_within(key: str, sections: Iterable[str]) -> bool:
    """Return whether `key` is one of `sections` or lies below one."""
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def override_key(override: str) -> str:
    """Return `proxy.u` for `+proxy.u=4`."""
    return override.lstrip("+~").partition("=")[0]
