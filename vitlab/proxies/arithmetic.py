"""The device kind and precision that a cached number was computed with."""

import torch


def arithmetic(device: torch.device | str) -> dict[str, str]:
    """Return the part of a cache key that tells kinds of device, and precisions, apart."""
    device = torch.device(device)
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "dtype": str(torch.get_default_dtype()),
        "matmul_precision": torch.get_float32_matmul_precision(),
    }
