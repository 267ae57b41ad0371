"""How many images a training pass can take on a GPU."""

from contextlib import AbstractContextManager

import torch

from vitlab.models.device_memory import BatchLimit, release_memory
from vitlab.training.classifier import ClassifierModule

# Beside the weights and their gradients: Adam's two moments, and DDP's buckets or the optimiser's scratch.
SPARE_COPIES = 3


def largest_pass(
    module: ClassifierModule,
    input_shape: tuple[int, int, int],
    wanted: int,
    device: torch.device,
    precision: AbstractContextManager[object],
) -> int:
    """Return `wanted`, halved until a trial pass fits the free memory. The module is left as it was."""
    modes = {part: part.training for part in module.modules()}
    module.to(device).eval()  # so that batch normalisation learns nothing from the trial
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    loss = module.with_updates(lambda images, _: module(images).sum())

    def trial(size: int) -> int:
        spare = torch.empty(SPARE_COPIES * sum(weight.numel() for weight in weights), device=device)
        images = torch.zeros(size, *input_shape, device=device)
        torch.autograd.grad(loss(images, images), weights, allow_unused=True)
        del spare
        return size

    try:
        with precision:
            return BatchLimit().retried(trial, wanted)
    finally:
        for part, mode in modes.items():
            part.training = mode
        release_memory()
