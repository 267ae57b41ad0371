"""Large counts as people write them: 6000000, 6e6 or 6M."""

import math
import re

from vitlab.errors import VitlabError

_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}
_COUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([kmgbt]?)")


def parse_count(value: object) -> int:
    match = _COUNT.fullmatch(str(value).strip().lower().replace("_", ""))
    count = float(match[1]) * _FACTORS[match[2]] if match else math.nan
    if not math.isfinite(count):
        raise VitlabError(f"{value!r} is not a count; write it like 6000000, 6e6 or 6M")
    if not math.isclose(count, round(count), rel_tol=1e-15, abs_tol=1e-3):
        raise VitlabError(f"{value!r} is not a whole count; for millions write {value}M")
    return round(count)


def short_count(count: float) -> str:
    """Return `count` with two decimals and a unit, such as 5.87 M."""
    for suffix, factor in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= factor:
            return f"{count / factor:.2f} {suffix}"
    return f"{count:g}"
