"""Objects that a config names with `_target_`, from any installed module or one in the working folder."""

import inspect
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vitlab.errors import VitlabError, first_line

TARGET = "_target_"


def nested_targets(values: Any) -> Iterator[str]:
    """Yield the dotted name of every `_target_` in a config's values."""
    if isinstance(values, Mapping) and TARGET in values:
        yield values[TARGET]
    if isinstance(values, Mapping | list):
        for value in values.values() if isinstance(values, Mapping) else values:
            yield from nested_targets(value)


def instantiate(key: str, values: Mapping[str, Any], kind: type, **offered: Any) -> Any:
    """Return the `kind` of object that `values`, the config under `key`, describe.

    Each of `offered` is passed too, if the target has a parameter of that name and `values` do not set it.
    """
    from hydra import utils  # a job's processes need Hydra for nothing else
    from hydra.errors import HydraException

    if str(Path.cwd()) not in sys.path:  # `python -m vitlab` adds it, but the `vitlab` script does not
        sys.path.append(str(Path.cwd()))
    place = f"{key}.{TARGET}={values[TARGET]}"
    try:
        target = pkgutil.resolve_name(values[TARGET])
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise VitlabError(
            f"{place}: {first_line(error)}; "
            "check the name, and install its module or put it in the working folder"
        ) from error
    try:
        parameters = inspect.signature(target).parameters if offered else {}
        arguments = {
            name: value for name, value in offered.items() if name in parameters and name not in values
        }
        made = utils.instantiate(dict(values), **arguments, _convert_="all")
    except (HydraException, TypeError, ValueError) as error:
        raise VitlabError(f"{place}: {first_line(error.__cause__ or error)}") from error
    if not isinstance(made, kind):
        raise VitlabError(f"{place}: gives a {type(made).__name__}, but a {kind.__name__} is needed")
    return made
