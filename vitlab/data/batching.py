"""Which images each process passes through the network, and when. An epoch depends on its number alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from timm.data.distributed_sampler import RepeatAugSampler
from torch.utils.data import DistributedSampler

from vitlab.data.streams import stream

Order = Callable[[int], list[int]]  # from a seed to one epoch's indices, for all processes together


class Pass(NamedTuple):
    """One forward and backward pass of one process."""

    indices: list[int]
    weight: float  # its share of the images that the process has in this optimiser step
    seed: int  # for all that is random in it


@dataclass(frozen=True)
class Batching:
    """How an epoch is cut into optimiser steps, and a process's part of each step into passes."""

    images: int
    batch_size: int
    device_batch_size: int
    processes: int = 1
    max_steps: int | None = None

    @cached_property
    def shares(self) -> list[int]:
        """Return how many images one process takes in each step.

        Every process takes as many, so none waits for another.
        """
        share = math.ceil(self.batch_size / self.processes)
        whole, rest = divmod(math.ceil(self.images / self.processes), share)
        last = [max(rest, 2)] if rest else []  # batch normalisation cannot train on one image
        return ([share] * whole + last)[: self.max_steps]

    @property
    def steps(self) -> int:
        return len(self.shares)

    @property
    def step_size(self) -> int:
        """Return the number of images in a step, over all processes."""
        return self.shares[0] * self.processes

    @property
    def accumulation(self) -> int:
        return self.passes(self.shares[0])

    @property
    def largest_pass(self) -> int:
        return max(math.ceil(share / self.passes(share)) for share in self.shares)

    @property
    def smallest_pass(self) -> int:
        return min(share // self.passes(share) for share in self.shares)

    def passes(self, share: int) -> int:
        return math.ceil(share / self.device_batch_size)


class PassSampler(DistributedSampler[Pass]):
    """Yields one process's passes. It is a DistributedSampler so that Lightning does not shard it again."""

    def __init__(
        self, batching: Batching, *, repeats: int, seed: int, rank: int = 0, order: Order | None = None
    ) -> None:
        """`order` replaces the shuffling and the repeats."""
        super().__init__(range(batching.images), batching.processes, rank, seed=seed)  # type: ignore[arg-type]
        self.batching, self.order = batching, order
        self._order = RepeatAugSampler(
            range(batching.images), batching.processes, rank, num_repeats=repeats, selected_round=0
        )

    def __len__(self) -> int:
        return sum(map(self.batching.passes, self.batching.shares))

    def __iter__(self) -> Iterator[Pass]:
        # timm takes the epoch as its seed, which would give every run the same order.
        self._order.set_epoch(seed := int(stream(self.seed, "order", self.epoch).integers(2**63)))
        own = self.order(seed)[self.rank :: self.num_replicas] if self.order else list(self._order)
        seeds = stream(self.seed, "augmentation", self.epoch, self.rank)
        shares = self.batching.shares
        order = np.resize(own, sum(shares))
        for step in np.split(order, np.cumsum(shares)[:-1]):
            for part in np.array_split(step, self.batching.passes(len(step))):
                yield Pass(part.tolist(), len(part) / len(step), int(seeds.integers(2**62)))
