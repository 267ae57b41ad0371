"""Latency on this machine: timed for each block shape and trunk, then summed for any architecture."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import torch
from torch import Tensor, nn

from vitlab.models.autoformer import AutoFormer
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.pit.architecture import PitArch
from vitlab.spaces.shapes import BlockShape, BlockSum, block_shapes

FEWEST_ROUNDS, MOST_ROUNDS, ENOUGH_SECONDS = 7, 200, 3.0
Work = Callable[[], object]


def _block_key(shape: BlockShape) -> str:
    return "/".join(map(str, shape))


def _trunk_key(arch: Architecture) -> str:
    return f"{arch.family}/trunk/{'-'.join(map(str, arch.widths))}{arch.geometry.suffix}"


def part_keys(archs: Iterable[Architecture]) -> set[str]:
    return {key for arch in archs for key in (_trunk_key(arch), *map(_block_key, block_shapes(arch)))}


def predicted_latency(parts: Mapping[str, float]) -> BlockSum[float]:
    """Milliseconds, from those of the parts."""
    return BlockSum(lambda arch: parts[_trunk_key(arch)], lambda shape: parts[_block_key(shape)])


@dataclass(frozen=True)
class Stopwatch:
    """Times eager float32 inference. `threads` matters on a CPU only."""

    device: torch.device
    batch_size: int
    threads: int
    seconds: float = ENOUGH_SECONDS  # of timing, after which no further round starts

    def time_networks(self, archs: Iterable[Architecture]) -> list[float]:
        """Milliseconds of each whole network."""
        return list(self.milliseconds(self.networks(archs)).values())

    def time_parts(self, archs: Iterable[Architecture]) -> dict[str, float]:
        """Milliseconds of every distinct trunk and block shape of `archs`."""
        return self.milliseconds(self.parts(archs))

    def networks(self, archs: Iterable[Architecture]) -> dict[str, Work]:
        return {arch.text: partial(self._network(arch), self._images(arch)) for arch in archs}

    def parts(self, archs: Iterable[Architecture]) -> dict[str, Work]:
        works: dict[str, Work] = {}
        for arch in archs:
            if not part_keys([arch]) <= works.keys():
                parts = (
                    self._autoformer_parts(arch)
                    if isinstance(arch, AutoFormerArch)
                    else self._pit_parts(arch)
                )
                works = dict(parts) | works
        return works

    def _autoformer_parts(self, arch: AutoFormerArch) -> Iterator[tuple[str, Work]]:
        heads, ratios = zip(*dict.fromkeys(arch.blocks), strict=True)
        network = AutoFormer(replace(arch, num_heads=heads, mlp_ratio=ratios)).to(self.device).eval()
        images = self._images(arch)

        yield (
            _trunk_key(arch),
            lambda: network.classify(network.final_norm(network.embed(images, arch.embed_dim))),
        )
        for index, shape in enumerate(block_shapes(network.arch)):
            yield _block_key(shape), partial(network.block(index), self._tokens(shape), shape, network.grid)

    def _pit_parts(self, arch: PitArch) -> Iterator[tuple[str, Work]]:
        shallow = replace(arch, depths=(1, 1, 1))
        network = self._network(shallow)
        for stage, shape in zip(
            network.get_submodule("transformers").children(), block_shapes(shallow), strict=True
        ):
            yield _block_key(shape), partial(stage.get_submodule("blocks"), self._tokens(shape))
            stage.blocks = nn.Identity()
        yield _trunk_key(arch), partial(network, self._images(arch))

    def _network(self, arch: Architecture) -> nn.Module:
        if isinstance(arch, AutoFormerArch):
            return AutoFormer(arch).to(self.device).eval()
        from vitlab.models.pit import build_pit  # it imports timm, which takes seconds

        return build_pit(arch).to(self.device).eval()

    def _images(self, arch: Architecture) -> Tensor:
        return self._noise(3, arch.geometry.img_size, arch.geometry.img_size)

    def _tokens(self, shape: BlockShape) -> Tensor:
        return self._noise(shape.tokens, shape.width)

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

    def _once(self, work: Work) -> float:
        start = time.perf_counter()
        work()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return 1000 * (time.perf_counter() - start)

    def milliseconds(self, works: Mapping[str, Work]) -> dict[str, float]:
        """Medians over rounds that run each work once. So a drift of the machine touches all alike, and a
        block's weights leave the processor's cache between calls, as they do in a whole network."""
        rounds: list[list[float]] = []
        with torch.inference_mode(), self._own_threads():
            while len(rounds) <= FEWEST_ROUNDS or (
                len(rounds) < MOST_ROUNDS and sum(map(sum, rounds)) < 1000 * self.seconds
            ):
                rounds.append([self._once(work) for work in works.values()])
        return dict(zip(works, map(median, zip(*rounds[1:], strict=True)), strict=True))  # the first warms up
