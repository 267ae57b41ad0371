"""A proxy's function: found by name, and checked in what it returns."""

import inspect
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from numbers import Real
from typing import Any

from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.proxies.scorer import Parts

WHOLE = "score"  # the one part of a function that returns a number
_OTHER_COLUMNS = ("arch", "params", "flops", WHOLE, "accuracy")  # of scores.csv


def find_function(dotted: str, make: Callable[[], Any] | None = None) -> Callable[..., Any]:
    """Return the function of that name, or what `make` returns, if it can be called as a proxy."""
    function = make() if make else imported(dotted)
    try:
        inspect.signature(function).bind("network", "batch")
    except (TypeError, ValueError) as error:
        if make:
            raise VitlabError(f"proxy._target_={dotted}: must give a callable (network, batch)") from error
        module, _, name = dotted.rpartition(".")
        raise VitlabError(
            f"proxy.function={dotted}: {module} has no function {name}(network, batch)"
        ) from error
    return function


def imported(dotted: str) -> Any:
    if not re.fullmatch(r"\w+(\.\w+)+", dotted):
        raise VitlabError(f"proxy.function={dotted}: write it as module.function")
    module, _, name = dotted.rpartition(".")
    try:
        return getattr(import_module(module), name, None)
    except ImportError as error:
        raise VitlabError(
            f"proxy.function={dotted}: {error}; install it, or put it in the working folder or on PYTHONPATH"
        ) from error


def as_parts(returned: Any, dotted: str) -> Parts:
    is_named = isinstance(returned, Mapping) and bool(returned)
    parts = {}
    for name, value in (returned if is_named else {WHOLE: returned}).items():
        number = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
        if not isinstance(number, Real):
            raise VitlabError(
                f"the proxy {dotted} returned a {type(value).__name__}; "
                "it must return one number, or a mapping from names to numbers"
            )
        if is_named and name in _OTHER_COLUMNS:
            raise VitlabError(f"the proxy {dotted}: {name} is a column of scores.csv; rename that part")
        parts[str(name)] = float(number)
    return parts
