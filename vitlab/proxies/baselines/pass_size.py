"""How many images one pass of a baseline holds, where the user has not said."""

import torch
from torch import Tensor, nn

from vitlab.models.device_memory import count_that_fits, free_bytes
from vitlab.proxies.baselines.catalogue import Baseline

CPU_BATCH, GPU_BATCH = 8, 64
CPU_GRADIENT_BYTES = 4 * 2**30


def pass_size(proxy: Baseline, network: nn.Module, images: Tensor) -> int:
    """Return a number that suits the device of `network` and `images`, and a GPU's free memory."""
    if proxy.holds == "gradients":
        room = free_bytes(images.device) if images.is_cuda else CPU_GRADIENT_BYTES
        return count_that_fits(room, sum(weight.nbytes for weight in network.parameters()), len(images))
    if not images.is_cuda:
        return CPU_BATCH
    if len(images) == 1 or proxy.holds == "a sublayer":
        return GPU_BATCH
    graphs = 3 if proxy.holds == "a second derivative" else 1
    each = graphs * _saved_bytes(network, images[:1])
    return count_that_fits(free_bytes(images.device), each, GPU_BATCH)


def _saved_bytes(network: nn.Module, image: Tensor) -> int:
    """Return the size of the activations that a backward pass would need."""
    saved: dict[int, Tensor] = {}  # by address; holding them keeps an address from being used twice

    def note(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: image):
        network(image)
    for weight in network.parameters():
        saved.pop(weight.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in saved.values())
