"""Feature proxies by forward pass."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vitlab.data.probe import draw_images
from vitlab.data.source import Source
from vitlab.errors import VitlabError
from vitlab.models.autoformer import AutoFormer
from vitlab.models.checksums import tensors_sha256
from vitlab.proxies.arithmetic import arithmetic
from vitlab.proxies.autoformer_runner import AutoFormerRunner
from vitlab.proxies.engine import Runner, TreeEngine
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.fingerprint import code_sha256
from vitlab.proxies.recorder import Recorder
from vitlab.proxies.scorer import even_chunks, largest_network
from vitlab.proxies.sublayers import sublayer_path
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.spaces.limits import check_buildable
from vitlab.storage.cache import NumberCache

# Images in a batch, and in a chunk. A CPU's batch stays in its caches; its chunk is for each core.
CPU_BATCH, CPU_CHUNK = 8, 96
GPU_BATCH, GPU_CHUNK = 256, 2048


class ForwardScorer:
    """Scores architectures of one family and geometry.

    Args:
        seed: draws the weights, and the default input.
        images: [inputs, 3, size, size]; by default one Gaussian image. The score is their mean.
        pick_per_module: read each feature of each layer from one random image, not from all.
        supernet: weights to inherit, in place of seeded ones.
        batch_size: images in a batch; by default it suits the device.
        cache_dir: where scores are kept between runs.
        companions: other proxies whose statistics the same pass leaves in the cache.
        prefix_bytes: memory for activations that later calls may start from.
    """

    def __init__(
        self,
        proxy: FeatureProxy,
        *,
        seed: int = 0,
        images: Tensor | None = None,
        pick_per_module: bool = False,
        supernet: AutoFormer | None = None,
        batch_size: int | None = None,
        cache_dir: Path | None = None,
        companions: Sequence[FeatureProxy] = (),
        prefix_bytes: int = 0,
    ) -> None:
        self.proxy, self.seed, self.pick_per_module, self.supernet = proxy, seed, pick_per_module, supernet
        self.batch_size, self.cache_dir, self.prefix_bytes = batch_size, cache_dir, prefix_bytes
        self.companions = list(companions)
        self.engine: TreeEngine | None = None
        self._images = images
        self._largest: Architecture | None = None

    def __str__(self) -> str:
        return f"{self.proxy}, by forward pass"

    @cached_property
    def images(self) -> Tensor:
        if self._images is not None:
            return self._images.float()
        size = self._prepared.geometry.img_size
        return draw_images(Source("gaussian"), count=1, size=size, seed=self.seed).images

    @cached_property
    def context(self) -> dict[str, Any]:
        """All that a statistic depends on, besides the architecture and the device."""
        return {
            "code": code_sha256(),
            "weights": tensors_sha256(self.supernet.parameters()) if self.supernet else self.seed,
            "images": tensors_sha256([self.images]),
            "pick_seed": self.seed if self.pick_per_module else None,
        }

    def prepare(self, archs: Sequence[Architecture]) -> None:
        if not archs:
            return
        self.proxy.check(archs)
        largest = largest_network([*archs, *filter(None, [self._largest])], self.supernet)
        for arch in archs:
            check_buildable(arch)
        companions = [companion for companion in self.companions if _can_score(companion, archs)]
        if (largest, companions) != (self._largest, self.companions):
            self._largest, self.companions, self.engine = largest, companions, None
        size = largest.geometry.img_size
        if self.images.shape[1:] != (3, size, size) or not len(self.images):
            raise VitlabError(f"images must be [inputs, 3, {size}, {size}], not {list(self.images.shape)}")

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, float]:
        cache = self.cache_on(device)
        rows = cache.read([str(term) for term in self.proxy.statistics]) if cache else {}
        return {arch: math.fsum(rows[arch.text]) for arch in archs if arch.text in rows}

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        images = CPU_CHUNK * torch.get_num_threads() if device.type == "cpu" else GPU_CHUNK
        return even_chunks(sorted(archs, key=sublayer_path), max(1, images // len(self.images)), shards)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        if not archs:
            return []
        self.prepare(archs)
        engine = self._engine_on(torch.device(device))
        scores: dict[Architecture, float] = {}
        for chunk in self.chunks(archs, torch.device(device), 1):
            totals = engine([engine.recorder.needed(sublayer_path(arch)) for arch in chunk]).T.tolist()
            columns = dict(zip(map(str, engine.recorder.statistics), totals, strict=True))
            if cache := self.cache_on(device):
                cache.write([arch.text for arch in chunk], columns)
            terms = zip(*(columns[str(term)] for term in self.proxy.statistics), strict=True)
            scores |= dict(zip(chunk, map(math.fsum, terms), strict=True))
        return [scores[arch] for arch in archs]

    def cache_on(self, device: torch.device | str) -> NumberCache | None:
        """Return the cache of the statistics computed on this kind of device, at today's precision."""
        return self._cache.within(arithmetic(device)) if self._cache else None

    @property
    def _prepared(self) -> Architecture:
        assert self._largest, "prepare() comes first"
        return self._largest

    @cached_property
    def _cache(self) -> NumberCache | None:
        return NumberCache(self.cache_dir, self.context) if self.cache_dir else None

    def _engine_on(self, device: torch.device) -> TreeEngine:
        device = torch.empty(0, device=device).device  # "cuda" and "cuda:0" are one device
        if self.engine is None or self.engine.root.output.device != device:
            statistics = [term for proxy in (self.proxy, *self.companions) for term in proxy.statistics]
            recorder = Recorder(statistics, len(self.images), self.seed if self.pick_per_module else None)
            images = self.batch_size or (CPU_BATCH if device.type == "cpu" else GPU_BATCH)
            self.engine = TreeEngine(
                self._runner_on(device),
                self.images.to(device),
                recorder,
                batch_size=max(1, images // len(self.images)),
                prefix_bytes=self.prefix_bytes,
            )
        return self.engine

    def _runner_on(self, device: torch.device) -> Runner:
        largest = self._prepared
        if isinstance(largest, AutoFormerArch):
            supernet = deepcopy(self.supernet) if self.supernet else AutoFormer(largest, seed=self.seed)
            return AutoFormerRunner(supernet, device)
        from vitlab.proxies.pit_runner import PitRunner  # it imports timm, which takes seconds

        return PitRunner(largest.geometry, self.seed, device)


def _can_score(proxy: FeatureProxy, archs: Sequence[Architecture]) -> bool:
    with suppress(VitlabError):
        proxy.check(archs)
        return True
    return False
