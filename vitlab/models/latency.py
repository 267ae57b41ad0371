"""Latency on this machine: of whole networks, or of each block shape and trunk, to be summed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import numpy as np
import torch
from torch import Tensor, nn

from vitlab.models.clock import call_milliseconds
from vitlab.models.family import networks_of
from vitlab.models.features import no_tap
from vitlab.models.sublayers import by_block
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.shapes import BlockShape, BlockSum, block_shapes

FEWEST_ROUNDS, MOST_ROUNDS, ENOUGH_SECONDS = 7, 200, 3.0
NETWORKS_PER_PART = 2  # that are drawn for a fit, beside those which cover the parts
Work = Callable[[], object]


def is_timed_in_parts(arch: Architecture) -> bool:
    return networks_of(arch).shallowest(arch) is not None


def _block_key(shape: BlockShape) -> str:
    return "/".join(map(str, shape))


def _trunk_key(arch: Architecture) -> str:
    widths = (step.width for step in networks_of(arch).sublayers(arch) if step.kind in ("stem", "pool"))
    return f"{arch.family}/trunk/{'-'.join(map(str, widths))}{arch.geometry.suffix}"


def _parts(arch: Architecture) -> list[str]:
    return [_trunk_key(arch), *map(_block_key, block_shapes(arch))]


def part_keys(archs: Iterable[Architecture]) -> set[str]:
    return {key for arch in archs for key in _parts(arch)}


def predicted_latency(parts: Mapping[str, float]) -> BlockSum[float]:
    """Return the function that sums an architecture's milliseconds from those of its parts."""
    return BlockSum(lambda arch: parts[_trunk_key(arch)], lambda shape: parts[_block_key(shape)])


@dataclass(frozen=True)
class Stopwatch:
    """Times eager float32 inference. `threads` matters on a CPU only."""

    device: torch.device
    batch_size: int
    threads: int
    seconds: float = ENOUGH_SECONDS  # of timing, after which no further round starts

    def time_networks(self, archs: Iterable[Architecture]) -> list[float]:
        """Return the milliseconds of each whole network."""
        return list(self.milliseconds(self.networks(archs)).values())

    def time_parts(self, archs: Iterable[Architecture]) -> dict[str, float]:
        """Return the milliseconds of every distinct trunk and block shape of `archs`, each timed alone."""
        return self.milliseconds(self.parts(archs))

    def fit_parts(
        self, members: Sequence[Architecture], draw: Callable[[], Architecture]
    ) -> dict[str, float]:
        """Return the milliseconds of the parts of `members` whose sums best match whole networks' times.

        A GPU runs one block while the host launches the next, so parts that are timed alone do not add up.
        `draw` gives further networks that are made of these parts.
        """
        from scipy.optimize import nnls  # slow to import

        keys = sorted(part_keys(members))
        unseen, archs = set(keys), []
        for arch in members:
            if unseen & (own := part_keys([arch])):
                unseen -= own
                archs.append(arch)
        archs += [draw() for _ in range(NETWORKS_PER_PART * len(keys))]
        briefly = replace(self, seconds=self.seconds / len(archs))
        times = np.array([briefly.time_networks([arch])[0] for arch in archs])  # one at a time is in memory
        counts = np.array([[own.count(key) for key in keys] for own in map(_parts, archs)])
        return dict(zip(keys, nnls(counts / times[:, None], np.ones(len(archs)))[0].tolist(), strict=True))

    def networks(self, archs: Iterable[Architecture]) -> dict[str, Work]:
        return {arch.text: partial(self._network(arch), self._images(arch)) for arch in archs}

    def parts(self, archs: Iterable[Architecture]) -> dict[str, Work]:
        works: dict[str, Work] = {}
        for arch in archs:
            if not part_keys([arch]) <= works.keys():
                works = dict(self._parts_of(arch)) | works
        return works

    def _parts_of(self, arch: Architecture) -> Iterator[tuple[str, Work]]:
        networks = networks_of(arch)
        shallow = networks.shallowest(arch)
        assert shallow is not None
        run, path = partial(networks.run, self._network(shallow)), networks.sublayers(shallow)
        trunk = [sublayer for sublayer in path if not sublayer.is_in_block]
        yield _trunk_key(arch), partial(run, trunk, self._images(arch), no_tap)
        blocks = by_block([sublayer for sublayer in path if sublayer.is_in_block])
        for block, shape in zip(blocks, block_shapes(shallow), strict=True):
            yield _block_key(shape), partial(run, block, self._noise(shape.tokens, shape.width), no_tap)

    def _network(self, arch: Architecture) -> nn.Module:
        return networks_of(arch).structure(arch).to(self.device).eval()

    def _images(self, arch: Architecture) -> Tensor:
        return self._noise(*input_shape(arch))

    def _noise(self, *size: int) -> Tensor:
        return torch.randn(self.batch_size, *size, generator=torch.Generator().manual_seed(0)).to(self.device)

    @contextmanager
    def _own_threads(self) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def milliseconds(self, works: Mapping[str, Work]) -> dict[str, float]:
        """Return each work's median time over rounds that run every work once.

        A drift of the machine then affects all alike, and a block's weights leave the processor's cache
        between calls, as they do in a whole network.
        """
        rounds: list[list[float]] = []
        with torch.inference_mode(), self._own_threads():
            while len(rounds) <= FEWEST_ROUNDS or (
                len(rounds) < MOST_ROUNDS and sum(map(sum, rounds)) < 1000 * self.seconds
            ):
                rounds.append([call_milliseconds(work, self.device) for work in works.values()])
        return dict(zip(works, map(median, zip(*rounds[1:], strict=True)), strict=True))  # the first warms up
