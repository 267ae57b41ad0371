"""A checksum that tells weights or images apart."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor, nn


def tensors_sha256(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def weights_sha256(network: nn.Module) -> str:
    return tensors_sha256(tensor.flatten() for tensor in network.state_dict().values())
