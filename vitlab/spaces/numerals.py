"""Numbers and lists of numbers, as values or as people type them."""

import math
import re
import reprlib
from numbers import Real
from typing import Any, cast

from vitlab.errors import VitlabError
from vitlab.spaces.architecture import whole_number

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SEPARATOR = re.compile(r"\s*(?:[,;|/–]|(?<![eE])-)\s*|\s+")
_TIGHT_COMMA = re.compile(r"(?<=\d),(?=\d)")
_NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.(?:float|int)\d+\(([^()]*)\)")
_BLANKS = {"", "-", "--", "–", "—", "?", "na", "n/a", "<na>", "nan", ".nan", "null", "none"}
_BLANKS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!"}  # a spreadsheet's formulas without a result

_SHORT = reprlib.Repr()
_SHORT.maxstring = 70


def shown(value: Any) -> str:
    """Return `value` as short text for a message."""
    return _SHORT.repr(value)


def is_blank(value: Any) -> bool:
    """Return whether `value` is one of the ways in which tables say that there is none."""
    if isinstance(value, str):
        return value.strip().casefold() in _BLANKS
    return value is None or (isinstance(value, float) and math.isnan(value))


def without_numpy(text: str) -> str:
    """Return `text` with 3.5 wherever NumPy 2 printed `np.float64(3.5)`."""
    return _NUMPY_SCALAR.sub(r"\1", text)


def number(name: str, value: Any) -> int | float:
    """Parse one finite number. In text, a comma is a decimal comma."""
    found = value
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        found = float(value.replace(",", "."))
    # The comparison also fails for NaN, and for integers that no float can hold.
    if isinstance(found, bool) or not isinstance(found, Real) or not -1e15 < cast(float, found) < 1e15:
        raise VitlabError(f"{name} must be a number, not {shown(value)}")
    return float(found) if found % 1 else int(float(found))


def whole(name: str, value: Any, most: int) -> int:
    """Parse one whole number from 1 to `most`."""
    found = number(name, value)
    if isinstance(value, str) and re.fullmatch(r"\d+[.,]000", value.strip()) and found * 1000 <= most:
        raise VitlabError(f"{name} {value!r} may mean {found} or {found * 1000}; write it without the mark")
    return whole_number(name, found, most)


def is_single(value: Any) -> bool:
    """Return whether `value` is a bare number, as opposed to a list of any length."""
    return bool(_NUMBER.fullmatch(value.strip())) if isinstance(value, str) else isinstance(value, Real)


def is_bare_number(value: Any) -> bool:
    """Return whether `value` is one number, and cannot be a list such as `3,4`."""
    return is_single(value) and "," not in str(value)


def numbers(name: str, value: Any, decimal_commas: bool = False) -> list[Any]:
    """Parse a list, one number, or text such as `[3, 4]`, `3 4` and `3-4`.

    With `decimal_commas`, `3,5 4` is two numbers: a comma cannot separate where something else does.
    The architecture that gets them checks that they are whole and in range.
    """
    entries = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, str):
        text = without_numpy(value).strip()
        if text[:1] + text[-1:] in ("[]", "()", "{}"):
            text = text[1:-1].strip().removesuffix(",")
        if decimal_commas and "." not in text and _SEPARATOR.search(_TIGHT_COMMA.sub("", text)):
            text = _TIGHT_COMMA.sub(".", text)
        entries = [entry.strip("'\"") for entry in _SEPARATOR.split(text)]
        if not all(map(_NUMBER.fullmatch, entries)):
            raise VitlabError(f"{name} must be numbers such as [3, 4], 3 4 or 3-4, not {shown(value)}")
    if not entries:
        raise VitlabError(f"{name} is an empty list")
    return [number(f"each entry of {name}", entry) for entry in entries]


def shared_size(name: str, value: Any, most: int, count: int | None = None) -> int:
    """Parse a size that the whole network shares. Some dialects repeat it `count` times."""
    entries = [whole(name, value, most)] if is_single(value) else numbers(name, value)
    if len(set(entries)) > 1:
        raise VitlabError(f"{name} must be the same throughout, but lists {shown(sorted(set(entries)))}")
    if count is not None and len(entries) not in (1, count):
        raise VitlabError(f"{name} has {len(entries)} entries, where 1 or {count} would fit num_heads")
    return entries[0]
