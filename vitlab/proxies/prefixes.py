"""Activations at the ends of path prefixes, kept for later paths that begin alike."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from torch import Tensor

from vitlab.models.sublayers import Path, Sublayer

State = TypeVar("State")


class Node(NamedTuple):
    """The state at the end of a prefix."""

    output: Tensor  # [inputs, tokens, width]; before the stem, the images
    totals: Tensor  # [statistics], summed over the prefix


class PrefixStore:
    """Holds at most `max_bytes` of activations, and drops those unused for longest."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._nodes: OrderedDict[Path, Node] = OrderedDict()

    def longest(self, path: Path) -> tuple[int, Node] | None:
        """Return the length and node of the longest stored prefix of `path`, and mark each one used."""
        found = None
        for length in range(1, len(path) + 1 if self._nodes else 0):
            if (prefix := path[:length]) in self._nodes:
                self._nodes.move_to_end(prefix)
                found = length, self._nodes[prefix]
        return found

    def add(self, prefix: Path, node: Node) -> None:
        if node.output.nbytes > self.max_bytes or prefix in self._nodes:
            return
        self.bytes += node.output.nbytes
        while self.bytes > self.max_bytes:
            self.bytes -= self._nodes.popitem(last=False)[1].output.nbytes
        # A view would keep its whole batch alive.
        self._nodes[prefix] = Node(node.output.clone(), node.totals)


class PrefixWalk(Generic[State]):
    """Follows one path after another, each from where it leaves the one before. Sorted paths share most."""

    def __init__(self, start: State) -> None:
        self._path, self._states = list[Sublayer](), [start]

    def along(self, path: Path, step: Callable[[Sublayer, State], State]) -> State:
        """Return the state at the end of `path`."""
        while tuple(self._path) != path[: len(self._path)]:
            del self._path[-1], self._states[-1]
        for sublayer in path[len(self._path) :]:
            self._states.append(step(sublayer, self._states[-1]))
            self._path.append(sublayer)
        return self._states[-1]
