"""One forward pass for many architectures.

Their paths form a tree. Each node runs once, and nodes that are the same sublayer run as one batch.
With entropies the walk never waits for a GPU. The batches do not depend on which core finishes first.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from vitlab.models.family import networks_of
from vitlab.models.sublayers import Path, Runner, Sublayer
from vitlab.proxies.prefixes import Node, PrefixStore
from vitlab.proxies.recorder import Recorder
from vitlab.proxies.workers import device_workers
from vitlab.spaces.architecture import Architecture


def in_path_order(archs: Iterable[Architecture]) -> list[Architecture]:
    """Return `archs` sorted so that those which begin alike are neighbours."""
    return sorted(archs, key=lambda arch: networks_of(arch).sublayers(arch))


class Branch(NamedTuple):
    """A node, how many sublayers lead to it, and the indices of the paths that pass through it."""

    node: Node
    level: int
    members: list[int]


class Group(NamedTuple):
    """What the nodes of a batch have in common."""

    level: int
    sublayer: Sublayer
    input_shape: torch.Size


class Frontier:
    """The nodes whose inputs are ready, gathered into batches."""

    def __init__(self, paths: Sequence[Path], batch_size: int) -> None:
        self.paths, self.batch_size = paths, batch_size
        self.waiting: dict[Group, list[Branch]] = defaultdict(list)
        self.totals: dict[int, Tensor] = {}  # of the paths that have ended

    def add(self, branch: Branch) -> None:
        node, level, members = branch
        forks = defaultdict(list)
        for index in members:
            if level < len(self.paths[index]):
                forks[self.paths[index][level]].append(index)
            else:
                self.totals[index] = node.totals
        for sublayer, fork in forks.items():
            self.waiting[Group(level, sublayer, node.output.shape)].append(Branch(node, level, fork))

    def take(self) -> tuple[Sublayer, list[Branch]]:
        """Return a batch from the shallowest level, which gives the deeper groups time to fill."""
        group = min(self.waiting)
        parents = self.waiting.pop(group)
        if rest := parents[self.batch_size :]:
            self.waiting[group] = rest
        return group.sublayer, parents[: self.batch_size]


class TreeEngine:
    def __init__(
        self,
        runner: Runner,
        images: Tensor,
        recorder: Recorder,
        *,
        batch_size: int,
        prefix_bytes: int = 0,
        is_mixed: bool = False,
    ) -> None:
        """`images` is [inputs, 3, size, size], on the runner's device; `batch_size` counts nodes.

        With `is_mixed`, matrix products are in bfloat16.
        """
        self.is_mixed = is_mixed
        self.runner, self.recorder, self.batch_size = runner, recorder, batch_size
        self.root = Node(images, images.new_zeros(len(recorder.statistics), dtype=torch.float64))
        self.prefixes = PrefixStore(prefix_bytes)

    def __call__(self, paths: Sequence[Path]) -> Tensor:
        """Return [paths, statistics], in the recorder's order of statistics."""
        frontier = Frontier(paths, self.batch_size)
        for branch in self._starts(paths):
            frontier.add(branch)
        running: deque[Callable[[], list[Branch]]] = deque()
        with device_workers(self.root.output.device) as workers:
            while frontier.waiting or running:
                while frontier.waiting and len(running) < workers.capacity:
                    running.append(workers.start(partial(self._run, *frontier.take())))
                for branch in running.popleft()():
                    self.prefixes.add(paths[branch.members[0]][: branch.level], branch.node)
                    frontier.add(branch)
        return torch.stack([frontier.totals[index] for index in range(len(paths))])

    def _starts(self, paths: Sequence[Path]) -> list[Branch]:
        """Return where the paths start: at their longest stored prefixes, or at the root."""
        starts: dict[Path, Branch] = {}
        for index, path in enumerate(paths):
            length, node = self.prefixes.longest(path) or (0, self.root)
            starts.setdefault(path[:length], Branch(node, length, [])).members.append(index)
        return list(starts.values())

    @torch.inference_mode()
    def _run(self, sublayer: Sublayer, parents: list[Branch]) -> list[Branch]:
        totals = torch.stack([parent.node.totals for parent in parents])
        inputs = torch.cat([parent.node.output for parent in parents])
        with torch.autocast(inputs.device.type, torch.bfloat16) if self.is_mixed else nullcontext():
            outputs = self.runner(sublayer, inputs, self.recorder.tap(sublayer, totals))
        return [
            Branch(Node(output, total), parent.level + 1, parent.members)
            for output, total, parent in zip(outputs.chunk(len(parents)), totals, parents, strict=True)
        ]
