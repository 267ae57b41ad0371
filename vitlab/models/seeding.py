"""Initial weights that depend on a seed and a tensor's name, and on nothing else.

A smaller tensor of the same name is the leading part of a larger one. So a network built alone has
the weights that it would inherit from a supernet of any size.
"""

import math
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

BAND_ROWS = 64
_GENERATOR_IN_USE = threading.RLock()  # scoring builds networks on several threads, which share the generator
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def _fill(tensor: Tensor, seed: int, name: str, draw: Draw) -> Tensor:
    # Each band of rows has its own stream, read column by column.
    matrix = tensor.view(-1, tensor.shape[-1]) if tensor.dim() == 3 else tensor.view(len(tensor), -1)
    for index, band in enumerate(matrix.split(BAND_ROWS)):
        generator = np.random.default_rng([seed, zlib.crc32(name.encode()), index])
        band.copy_(torch.from_numpy(draw(generator, (band.shape[1], BAND_ROWS))).T[: len(band)])
    return tensor


def _normal(generator: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return generator.standard_normal(shape, dtype=np.float32)


def _uniform(generator: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return generator.random(shape, dtype=np.float32) * 2 - 1


def seed_weights(network: nn.Module, seed: int, *, normal_linears: bool, prefix: str = "") -> None:
    """Give every parameter its initial value, on the CPU, leaving PyTorch's own generator alone.

    Convolutions follow PyTorch's default, U(±1/√fan_in). So do linear layers, unless `normal_linears`
    makes them N(0, 0.02²) with zero biases. Tokens and position tables are N(0, 0.02²).
    """
    for place, module in network.named_modules(prefix=prefix):
        for name, parameter in module.named_parameters(prefix=place, recurse=False):
            tensor, is_bias = parameter.detach(), name.endswith("bias")
            if isinstance(module, nn.LayerNorm):
                tensor.fill_(0 if is_bias else 1)
            elif isinstance(module, nn.Conv2d) or (isinstance(module, nn.Linear) and not normal_linears):
                _fill(tensor, seed, name, _uniform).div_(math.sqrt(module.weight[0].numel()))
            elif is_bias:
                tensor.zero_()
            else:
                _fill(tensor, seed, name, _normal).mul_(0.02)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch's generator for layers that draw their own weights, and restore it afterwards."""
    with _GENERATOR_IN_USE, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
