"""One forward pass for many architectures.

Their paths form a tree, which is walked a level at a time. Each node runs once, and the nodes of a level
that are the same sublayer run as one batch. The walk never waits for the device.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vitlab.models.features import Tap
from vitlab.proxies.prefixes import Node, PrefixStore
from vitlab.proxies.recorder import Recorder
from vitlab.proxies.sublayers import Path, Sublayer
from vitlab.proxies.workers import batch_mapper

Runner = Callable[[Sublayer, Tensor, Tap], Tensor]


class Branch(NamedTuple):
    """A node, and the indices of the paths that pass through it."""

    node: Node
    members: list[int]


class Batch(NamedTuple):
    sublayer: Sublayer
    parents: list[Branch]


class TreeEngine:
    def __init__(
        self, runner: Runner, images: Tensor, recorder: Recorder, *, batch_size: int, prefix_bytes: int = 0
    ) -> None:
        """`images` is [inputs, 3, size, size], on the runner's device; `batch_size` counts nodes."""
        self.runner, self.recorder, self.batch_size = runner, recorder, batch_size
        self.root = Node(images, images.new_zeros(len(recorder.statistics), dtype=torch.float64))
        self.prefixes = PrefixStore(prefix_bytes)
        self.nodes_run = 0

    def __call__(self, paths: Sequence[Path]) -> Tensor:
        """[paths, statistics], in the recorder's order of statistics."""
        levels = self._starts(paths)
        totals: dict[int, Tensor] = {}
        with batch_mapper(self.root.output.device) as mapper:
            for level in range(max(map(len, paths)) + 1):
                branches = levels.pop(level, [])
                totals |= {
                    i: node.totals for node, members in branches for i in members if len(paths[i]) == level
                }
                for children in mapper(self._run, self._batches(branches, paths, level)):
                    self.nodes_run += len(children)
                    levels[level + 1] += children
                    for node, members in children:
                        self.prefixes.add(paths[members[0]][: level + 1], node)
        return torch.stack([totals[index] for index in range(len(paths))])

    def _starts(self, paths: Sequence[Path]) -> dict[int, list[Branch]]:
        """Each path's starting point, by level: its longest stored prefix, or the root."""
        starts: dict[Path, Branch] = {}
        for index, path in enumerate(paths):
            length, node = self.prefixes.longest(path) or (0, self.root)
            starts.setdefault(path[:length], Branch(node, [])).members.append(index)
        levels = defaultdict(list)
        for prefix, branch in starts.items():
            levels[len(prefix)].append(branch)
        return levels

    def _batches(self, branches: list[Branch], paths: Sequence[Path], level: int) -> list[Batch]:
        # Only inputs of one shape can share a batch.
        groups: dict[tuple[Sublayer, torch.Size], list[Branch]] = defaultdict(list)
        for node, members in branches:
            forks = defaultdict(list)
            for index in members:
                if level < len(paths[index]):
                    forks[paths[index][level]].append(index)
            for sublayer, fork in forks.items():
                groups[sublayer, node.output.shape].append(Branch(node, fork))
        batches = [
            Batch(sublayer, parents[start : start + self.batch_size])
            for (sublayer, _), parents in groups.items()
            for start in range(0, len(parents), self.batch_size)
        ]
        # Large batches go first, so that the cores finish a level together.
        return sorted(batches, key=lambda batch: -len(batch.parents) * batch.sublayer.width)

    @torch.inference_mode()
    def _run(self, batch: Batch) -> list[Branch]:
        nodes = [parent.node for parent in batch.parents]
        totals = torch.stack([node.totals for node in nodes])
        tap = self.recorder.tap(batch.sublayer, totals)
        outputs = self.runner(batch.sublayer, torch.cat([node.output for node in nodes]), tap)
        children = zip(outputs.chunk(len(nodes)), totals, batch.parents, strict=True)
        return [Branch(Node(output, total), parent.members) for output, total, parent in children]
