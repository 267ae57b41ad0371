"""Feature proxies by forward pass."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from vitlab.data.probe import draw_images
from vitlab.data.source import Source
from vitlab.errors import VitlabError, unknown_name
from vitlab.models.arithmetic import require_float64
from vitlab.models.checksums import tensors_sha256
from vitlab.models.device_memory import BatchLimit
from vitlab.models.family import Supernet, at_size_of, enclosing_of, networks_of, tap_features
from vitlab.models.features import no_tap
from vitlab.proxies.engine import TreeEngine, in_path_order
from vitlab.proxies.feature_proxy import FeatureProxy, Statistic
from vitlab.proxies.precision import AUTO, FULL, MIXED, PRECISIONS, automatic_precision
from vitlab.proxies.prefixes import PrefixStore
from vitlab.proxies.recorder import Recorder
from vitlab.proxies.score_cache import ScoreCache
from vitlab.proxies.scorer import even_chunks
from vitlab.spaces.architecture import Architecture, input_shape
from vitlab.spaces.limits import check_buildable

# Images in a batch, and in a chunk. A CPU's batch stays in its caches; its chunk is for each core.
CPU_BATCH, CPU_CHUNK = 16, 96
GPU_BATCH, GPU_CHUNK = 256, 2048


class ForwardScorer:
    """Scores architectures of one family.

    Args:
        seed: draws the weights, and the default input.
        images: [inputs, 3, size, size]; by default one Gaussian image. The score is their mean.
        pick_per_module: read each feature of each layer from one random image, not from all.
        supernet: weights to inherit, in place of seeded ones.
        batch_size: images in a batch; by default it suits the device.
        cache_dir: where scores are kept between runs.
        companions: other proxies whose statistics the same pass leaves in the cache.
        prefix_bytes: memory for activations that later calls may start from.
        precision: of the matrix products: 32-true, bf16-mixed, or auto for the faster where both rank alike.
    """

    def __init__(
        self,
        proxy: FeatureProxy,
        *,
        seed: int = 0,
        images: Tensor | None = None,
        pick_per_module: bool = False,
        supernet: Supernet | None = None,
        batch_size: int | None = None,
        cache_dir: Path | None = None,
        companions: Sequence[FeatureProxy] = (),
        prefix_bytes: int = 0,
        precision: str = FULL,
    ) -> None:
        if precision not in PRECISIONS:
            raise VitlabError(unknown_name("precision", precision, PRECISIONS))
        self.proxy, self.seed, self.pick_per_module, self.supernet = proxy, seed, pick_per_module, supernet
        self.batch_size, self.cache_dir, self.prefix_bytes = batch_size, cache_dir, prefix_bytes
        self.companions, self.precision = list(companions), precision
        self.engine: TreeEngine | None = None
        self._images, self._limit = images, BatchLimit()
        self._largest: Architecture | None = None

    def __str__(self) -> str:
        return f"{self.proxy}, by forward pass"

    @cached_property
    def images(self) -> Tensor:
        if self._images is not None:
            return self._images.float()
        size = self._prepared.geometry.img_size
        return draw_images(Source("gaussian"), count=1, size=size, seed=self.seed).images

    def prepare(self, archs: Sequence[Architecture]) -> None:
        if not archs:
            return
        self.proxy.check(archs)
        largest = enclosing_of([*archs, *filter(None, [self._largest])], self.supernet)
        for arch in archs:
            check_buildable(arch)
        networks, is_first = networks_of(largest), self._largest is None
        companions = [own for own in self.companions if networks.has_all_features and _can_score(own, archs)]
        if (largest, companions) != (self._largest, self.companions):
            self._largest, self.companions, self.engine = largest, companions, None
        size = largest.geometry.img_size if networks.needs_one_geometry else self.images.shape[-1]
        if self.images.shape[1:] not in ((3, size, size), input_shape(largest)) or not len(self.images):
            raise VitlabError(f"images must be [inputs, 3, {size}, {size}], not {list(self.images.shape)}")
        if is_first and not networks.has_all_features:
            self._require_features(archs[0])

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, float]:
        found = self.cache.read(archs, device, own := self._names(self.proxy.statistics, device))
        return {arch: math.fsum(numbers[name] for name in own) for arch, numbers in found.items()}

    def precision_on(self, device: torch.device | str) -> str:
        """Return what `precision` comes to on `device`. Call `prepare` first."""
        if self.precision != AUTO:
            return self.precision
        if self.supernet is not None:  # trained features are large, and rounding moves their entropies
            return FULL
        return automatic_precision([self.proxy, *self.companions], self._prepared, torch.device(device))

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        images = CPU_CHUNK * torch.get_num_threads() if device.type == "cpu" else GPU_CHUNK
        return even_chunks(in_path_order(archs), max(1, images // len(self.images)), shards)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        if not archs:
            return []
        self.prepare(archs)
        engine = self._engine_on(torch.device(device))
        names, own = (self._names(part.statistics, device) for part in (engine.recorder, self.proxy))
        scores: dict[Architecture, float] = {}
        for chunk in self.chunks(archs, torch.device(device), 1):
            totals = self._limit.retried(partial(self._totals, engine, chunk), engine.batch_size)
            found = {
                arch: dict(zip(names, row, strict=True)) for arch, row in zip(chunk, totals, strict=True)
            }
            self.cache.write(found, device)
            scores |= {arch: math.fsum(numbers[name] for name in own) for arch, numbers in found.items()}
        return [scores[arch] for arch in archs]

    def _totals(self, engine: TreeEngine, archs: Sequence[Architecture], nodes: int) -> list[list[float]]:
        """Return each architecture's statistics, from batches of `nodes`."""
        paths = [engine.recorder.needed(networks_of(arch).sublayers(arch)) for arch in archs]
        if nodes < engine.batch_size:  # memory has run out
            engine.batch_size, engine.prefixes = nodes, PrefixStore(engine.prefixes.max_bytes // 2)
        # Each path holds an activation, so a walk shrinks with its batches.
        most = len(paths) if self._limit.size is None else nodes * GPU_CHUNK // GPU_BATCH
        return [
            row
            for start in range(0, len(paths), most)
            for row in engine(paths[start : start + most]).tolist()
        ]

    def _names(self, statistics: Sequence[Statistic], device: torch.device | str) -> list[str]:
        """Return their names in the cache, which tell the precisions apart."""
        ending = f"/{MIXED}" if self.precision_on(device) == MIXED else ""
        return [f"{statistic}{ending}" for statistic in statistics]

    @torch.inference_mode()
    def _require_features(self, arch: Architecture) -> None:
        needed = [term.feature for term in self.proxy.statistics]
        network, image = networks_of(arch).structure(arch).eval(), at_size_of(arch, self.images[:1].cpu())
        tap_features(network, arch, image, no_tap, needed)

    @property
    def _prepared(self) -> Architecture:
        assert self._largest, "prepare() comes first"
        return self._largest

    @cached_property
    def cache(self) -> ScoreCache:
        """Return the cache of the statistics of the proxy and its companions, by name.

        Call `prepare` first.
        """
        if self.cache_dir is None:
            return ScoreCache(None, {})
        context = {
            "weights": tensors_sha256(self.supernet.parameters()) if self.supernet else self.seed,
            "images": tensors_sha256([self.images]),
            "pick_seed": self.seed if self.pick_per_module else None,
        }
        return ScoreCache(self.cache_dir, context)

    def _engine_on(self, device: torch.device) -> TreeEngine:
        require_float64(device)
        device = torch.empty(0, device=device).device  # "cuda" and "cuda:0" are one device
        if self.engine is None or self.engine.root.output.device != device:
            statistics = [term for proxy in (self.proxy, *self.companions) for term in proxy.statistics]
            recorder = Recorder(statistics, len(self.images), self.seed if self.pick_per_module else None)
            images = self.batch_size or (CPU_BATCH if device.type == "cpu" else GPU_BATCH)
            self.engine = TreeEngine(
                networks_of(self._prepared).runner(self._prepared, self.seed, self.supernet, device),
                self.images.to(device),
                recorder,
                batch_size=max(1, images // len(self.images)),
                prefix_bytes=self.prefix_bytes,
                is_mixed=self.precision_on(device) == MIXED,
            )
        return self.engine


def _can_score(proxy: FeatureProxy, archs: Sequence[Architecture]) -> bool:
    with suppress(VitlabError):
        proxy.check(archs)
        return True
    return False
