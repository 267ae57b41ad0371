"""Baselines that add up over sublayers. Architectures that begin alike then share that part of the work."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from vitlab.models.sublayers import Runner, Sublayer
from vitlab.spaces.architecture import Architecture


class Pass(NamedTuple):
    """Some of the images through one sublayer. A family without sublayers has the whole network as one."""

    images: range
    input: Tensor
    output: Tensor
    features: list[tuple[str, Tensor]]  # in the order in which they were made


class Tally(ABC):
    """What a proxy has gathered along a path. Paths fork, so `after` leaves it unchanged."""

    reads: ClassVar[tuple[str, ...]]  # features
    needs: ClassVar[tuple[str, ...]]  # those of them that a family must have
    has_gradients: ClassVar[bool] = False

    @abstractmethod
    def after(self, passes: Iterable[Pass], seed: int) -> Self:
        """Return the tally with one more sublayer, whose passes hold each image once."""

    @abstractmethod
    def result(self, arch: Architecture) -> Tensor | dict[str, Tensor | float]:
        """Return the score, or its named parts."""


def after_sublayer(
    run: Runner, batch_size: int, seed: int, sublayer: Sublayer, before: tuple[Tally, Tensor]
) -> tuple[Tally, Tensor]:
    """Return the tally and the activations after `sublayer`, from those before it."""
    tally, inputs = before
    outputs: list[Tensor] = []

    def one_pass(images: range) -> Pass:
        own, features = inputs[images.start : images.stop].requires_grad_(tally.has_gradients), []

        def keep(feature: str, tensor: Tensor) -> None:
            if feature in tally.reads:  # without gradients, a later step may write over it
                features.append((feature, tensor if tally.has_gradients else tensor.clone()))

        output = run(sublayer, own, keep)
        outputs.append(output.detach())
        return Pass(images, own, output, features)

    def passes() -> Iterator[Pass]:
        every = range(len(inputs))
        return (one_pass(every[first : first + batch_size]) for first in every[::batch_size])

    with torch.set_grad_enabled(tally.has_gradients):
        return tally.after(passes(), seed), torch.cat(outputs)
