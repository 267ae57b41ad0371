"""A family of networks: the one object through which the rest of vitlab reaches its parts."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vitlab.spaces.architecture import Architecture, Geometry
from vitlab.spaces.shapes import BlockShape, Costs, plain_block_costs
from vitlab.spaces.space import Space

Fields = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """How other projects write a family's architectures, as mappings under the names in `keys.py`."""

    width_key: str  # it tells this family's mappings from those of others
    read: Callable[[Fields, Geometry], Architecture]
    write: Callable[[Any], Fields]
    # The names of forms, by a folded key that only that form has. The first match counts; "" always matches.
    forms: Mapping[str, str]
    read_tuple: Callable[[Sequence[Any]], tuple[Architecture, str]] | None = None


@dataclass(frozen=True)
class Family:
    """What `register_family` takes. Only the first four fields are needed."""

    name: str  # in lower case; each canonical line starts with it and a colon
    parse: Callable[[str], Architecture]  # of a canonical line; it raises ValueError for a malformed one
    networks: Any  # what builds the networks, or its dotted name, which keeps torch from being imported
    example: str  # a canonical line, for messages
    space: Callable[[Fields, str], Space] | None = None  # from a space file's fields and the space's name
    block_costs: Callable[[BlockShape], Costs] = plain_block_costs  # of the entries of `arch.shapes`
    dialect: Dialect | None = None  # without one, an architecture's file holds its canonical line
    # Converts an architecture of another family that has the same genes, and returns any other as it is.
    adopt: Callable[[Architecture], Architecture] = lambda arch: arch
    trained_targets: tuple[str, ...] = ()  # published columns that come from training these networks

    def load_networks(self) -> Any:
        """Return `networks`, imported if it is a name."""
        return pkgutil.resolve_name(self.networks) if isinstance(self.networks, str) else self.networks
