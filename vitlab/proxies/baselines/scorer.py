"""Scores by a function of one whole network at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from vitlab.errors import VitlabError
from vitlab.models.autoformer import AutoFormer
from vitlab.models.checksums import tensors_sha256
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.baselines.combining import combined
from vitlab.proxies.baselines.functions import WHOLE, as_parts, find_function, module_file
from vitlab.proxies.fingerprint import code_sha256
from vitlab.proxies.scorer import Parts, even_chunks, largest_network
from vitlab.spaces.architecture import Architecture, AutoFormerArch
from vitlab.storage.cache import NumberCache
from vitlab.storage.checksums import file_sha256

CPU_BATCH, GPU_BATCH = 8, 64
CHUNK_IMAGES = 16  # a chunk is what a killed run loses


class BaselineScorer:
    """Every network has the weights that `ForwardScorer` gives it, and is the function's own to change.

    `images` are [inputs, 3, size, size]. The other arguments are as for `ForwardScorer`.
    """

    def __init__(
        self,
        proxy: Baseline,
        images: Tensor,
        labels: Tensor | None = None,
        *,
        seed: int = 0,
        supernet: AutoFormer | None = None,
        batch_size: int | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        self.proxy, self.images, self.labels, self.seed = proxy, images, labels, seed
        self.supernet, self.batch_size, self.cache_dir = supernet, batch_size, cache_dir
        self.function = find_function(proxy.function)
        self._largest: Architecture | None = None
        self._seeded: AutoFormer | None = None

    def __str__(self) -> str:
        count = len(self.images) // self.proxy.batches
        batch = f", {count} image{'s' * (count > 1)} a batch" * (self.proxy.inputs != "ones")
        return f"{self.proxy}{batch}"

    @property
    def is_relative(self) -> bool:
        return self.proxy.combine != "sum"

    def prepare(self, archs: Sequence[Architecture]) -> None:
        if not archs:
            return
        self._largest = largest_network([*archs, *filter(None, [self._largest])], self.supernet)
        classes = self._largest.geometry.num_classes
        if self.labels is not None and int(self.labels.max()) >= classes:
            raise VitlabError(
                f"dataset: has at least {int(self.labels.max()) + 1:,} classes, and these networks only "
                f"{classes:,} outputs; {self.proxy.title} needs one for each"
            )

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        return even_chunks(archs, max(1, CHUNK_IMAGES // len(self.images)), shards)

    def cached(self, archs: Sequence[Architecture]) -> dict[Architecture, Parts]:
        rows = self._cache.rows() if self._cache else {}
        return {arch: rows[arch.text] for arch in archs if arch.text in rows}

    def parts(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[Parts]:
        self.prepare(archs)
        device, found = torch.device(device), []
        with _differentiable():
            for chunk in self.chunks(archs, device, 1):
                found += (own := [self._measure(arch, device) for arch in chunk])
                self._store(chunk, own)
        return found

    def combine(self, parts: Sequence[Parts]) -> list[float]:
        if len({frozenset(own) for own in parts if all(map(math.isfinite, own.values()))}) > 1:
            raise VitlabError(f"proxy.function={self.proxy.function}: must name the same parts every time")
        return combined(parts, self.proxy.combine)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        """Where the score is made of ranks, they are those among `archs`."""
        return self.combine(self.parts(archs, device))

    def _measure(self, arch: Architecture, device: torch.device) -> Parts:
        network = self._network(arch).to(device).eval()
        batch = ProxyBatch(
            arch,
            self.images.to(device, copy=True),
            None if self.labels is None else self.labels.to(device, copy=True),
            self.seed,
            self.proxy.variant,
            self.batch_size or (CPU_BATCH if device.type == "cpu" else GPU_BATCH),
        )
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(self.seed)
            try:
                return as_parts(self.function(network, batch), self.proxy.function)
            except torch.linalg.LinAlgError:  # how a decomposition answers values that are not finite
                return {WHOLE: math.nan}

    def _network(self, arch: Architecture) -> nn.Module:
        if not isinstance(arch, AutoFormerArch):
            from vitlab.models.pit import build_pit  # it imports timm, which takes seconds

            return build_pit(arch, seed=self.seed)
        if self.supernet:
            return self.supernet.extract(arch)
        assert isinstance(self._largest, AutoFormerArch)
        if self._seeded is None or self._seeded.arch != self._largest:
            self._seeded = AutoFormer(self._largest, seed=self.seed)  # slicing is cheaper than drawing
        return self._seeded.extract(arch)

    def _store(self, archs: Sequence[Architecture], parts: Sequence[Parts]) -> None:
        for names in {tuple(own) for own in parts} if self._cache else ():
            rows = {arch.text: own for arch, own in zip(archs, parts, strict=True) if tuple(own) == names}
            assert self._cache
            self._cache.write(list(rows), {name: [own[name] for own in rows.values()] for name in names})

    @cached_property
    def _cache(self) -> NumberCache | None:
        """Proxies that only combine one function's parts differently share it."""
        source = module_file(self.proxy.function)  # so that editing it cannot serve stale scores
        context = {
            "code": code_sha256(),
            "function": [self.proxy.function, source and file_sha256(source), self.proxy.variant],
            "weights": tensors_sha256(self.supernet.parameters()) if self.supernet else None,
            "seed": self.seed,
            "inputs": tensors_sha256([self.images] + ([] if self.labels is None else [self.labels])),
        }
        return NumberCache(self.cache_dir, context) if self.cache_dir else None


@contextmanager
def _differentiable() -> Iterator[None]:
    """Whatever mode a Trainer's loop has set. cuDNN is off, as it would run the stem in TF32."""
    with torch.inference_mode(False), torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        yield
