"""Cached numbers of architectures, kept apart by the code, device and precision that computed them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from vitlab.models.family import networks_of
from vitlab.proxies.fingerprint import code_sha256, family_sha256
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.registry import family_of
from vitlab.storage.cache import NumberCache

Numbers = Mapping[str, float]


def cache_setting(arch: Architecture, device: torch.device | str) -> dict[str, str]:
    """Return the part of a cache key that tells apart kinds of device, precisions and a family's code."""
    device = torch.device(device)
    backends: Any = torch.backends  # torch's stubs lack oneDNN's switch
    return {
        "family": family_sha256(family_of(arch)),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "dtype": str(torch.get_default_dtype()),
        "matmul_precision": backends.mkldnn.matmul.fp32_precision.replace("none", "ieee"),
    }


class ScoreCache:
    """Stores architectures' scores between runs.

    `context` holds whatever else the numbers depend on. Without a `folder`, nothing is kept.
    """

    def __init__(self, folder: Path | None, context: Mapping[str, Any]) -> None:
        self._cache = NumberCache(folder, {"code": code_sha256(), **context}) if folder else None

    def read(
        self, archs: Sequence[Architecture], device: torch.device | str, columns: Sequence[str] | None = None
    ) -> dict[Architecture, Numbers]:
        """Return the numbers of those of `archs`, of one family, that have all of `columns`."""
        if self._cache is None or not archs:
            return {}
        rows = self._cache.within(cache_setting(archs[0], device)).rows(columns)
        keys = zip(archs, map(networks_of(archs[0]).cache_key, archs), strict=True)
        return {arch: rows[key] for arch, key in keys if key in rows}

    def write(self, found: Mapping[Architecture, Numbers], device: torch.device | str) -> None:
        if self._cache is None:
            return
        for names in {tuple(numbers) for numbers in found.values()}:
            archs = [arch for arch, numbers in found.items() if tuple(numbers) == names]
            self._cache.within(cache_setting(archs[0], device)).write(
                list(map(networks_of(archs[0]).cache_key, archs)),
                {name: [found[arch][name] for arch in archs] for name in names},
            )
