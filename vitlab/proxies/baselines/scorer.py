"""Scores by a function of one whole network at a time."""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vitlab.errors import VitlabError
from vitlab.models.arithmetic import repeatable_float32
from vitlab.models.checksums import tensors_sha256
from vitlab.models.family import Supernet, at_size_of, enclosing_of, networks_of
from vitlab.models.products import fastest_products
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.baselines.combining import combined
from vitlab.proxies.baselines.functions import WHOLE, as_parts, find_function
from vitlab.proxies.score_cache import ScoreCache
from vitlab.proxies.scorer import Parts, even_chunks
from vitlab.proxies.sources import home_module, module_sources, unlisted_modules
from vitlab.spaces.architecture import Architecture

CPU_BATCH, GPU_BATCH = 8, 64
CHUNK_IMAGES = 16  # a chunk is what a killed run loses
# Functions that loaded code which their source does not name. Python loads it once, so this outlives a job.
_UNCACHEABLE: set[str] = set()
log = logging.getLogger(__name__)


class BaselineScorer:
    """Calls a proxy's function on a fresh network, with the weights that `ForwardScorer` would use.

    `images` are [inputs, 3, size, size]. `make_function` stands in for importing `proxy.function`. The other
    arguments are as for `ForwardScorer`.
    """

    def __init__(
        self,
        proxy: Baseline,
        images: Tensor,
        labels: Tensor | None = None,
        *,
        seed: int = 0,
        supernet: Supernet | None = None,
        batch_size: int | None = None,
        cache_dir: Path | None = None,
        make_function: Callable[[], Callable[..., Any]] | None = None,
    ) -> None:
        self.proxy, self.images, self.labels, self.seed = proxy, images, labels, seed
        self.supernet, self.batch_size, self.cache_dir = supernet, batch_size, cache_dir
        loaded = set(sys.modules)
        self.function = find_function(proxy.function, make_function)
        self.sources = module_sources(*map(home_module, proxy.targets or [proxy.function]))
        self._check_imports_since(loaded)
        self._largest: Architecture | None = None
        self._make: Callable[[Architecture], nn.Module] | None = None

    def __str__(self) -> str:
        count = len(self.images) // self.proxy.batches
        if self.proxy.inputs == "ones":
            return str(self.proxy)
        return f"{self.proxy}, {count} {'image' if count == 1 else 'images'} a batch"

    @property
    def is_relative(self) -> bool:
        return self.proxy.combine != "sum"

    def prepare(self, archs: Sequence[Architecture]) -> None:
        if not archs:
            return
        largest = enclosing_of([*archs, *filter(None, [self._largest])], self.supernet)
        if largest != self._largest:
            self._largest, self._make = largest, None
        classes = min(arch.geometry.num_classes for arch in archs)
        if self.labels is not None and int(self.labels.max()) >= classes:
            raise VitlabError(
                f"dataset: has at least {int(self.labels.max()) + 1:,} classes, and these networks only "
                f"{classes:,} outputs; {self.proxy.title} needs one for each"
            )

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        return even_chunks(archs, max(1, CHUNK_IMAGES // len(self.images)), shards)

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, Parts]:
        return self._cache.read(archs, device) if self._is_cacheable else {}

    def parts(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[Parts]:
        self.prepare(archs)
        device, found = torch.device(device), []
        with _differentiable(device):
            for chunk in self.chunks(archs, device, 1):
                loaded = set(sys.modules)
                found += (own := [self._measure(arch, device) for arch in chunk])
                self._check_imports_since(loaded)
                if self._is_cacheable:
                    self._cache.write(dict(zip(chunk, own, strict=True)), device)
        return found

    def combine(self, parts: Sequence[Parts]) -> list[float]:
        if len({frozenset(own) for own in parts if all(map(math.isfinite, own.values()))}) > 1:
            raise VitlabError(f"the proxy {self.proxy.function} must name the same parts every time")
        return combined(parts, self.proxy.combine)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        """Return the score of each architecture.

        Where the score is made of ranks, they are those among `archs`.
        """
        return self.combine(self.parts(archs, device))

    def _measure(self, arch: Architecture, device: torch.device) -> Parts:
        network = self._network(arch).to(device).eval()
        batch = ProxyBatch(
            arch,
            at_size_of(arch, self.images).to(device, copy=True),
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
        if self.supernet:
            return self.supernet.extract(arch)
        self._make = self._make or networks_of(arch).maker(self._largest, self.seed)
        return self._make(arch)

    def _check_imports_since(self, loaded: set[str]) -> None:
        """Stop caching a user's function that has loaded a file whose edits would go unnoticed."""
        if self.sources.files and (names := unlisted_modules(sys.modules.keys() - loaded, self.sources)):
            _UNCACHEABLE.add(self.proxy.function)
            log.info("%s loads %s at run time, so its scores are not cached.", self.proxy, min(names))

    @property
    def _is_cacheable(self) -> bool:
        return self.cache_dir is not None and self.proxy.function not in _UNCACHEABLE

    @cached_property
    def _cache(self) -> ScoreCache:
        """Return the cache of parts, shared by proxies that only combine one function's parts differently."""
        context = {
            "function": [self.proxy.function, self.proxy.arguments, self.sources.sha256, self.proxy.variant],
            "weights": tensors_sha256(self.supernet.parameters()) if self.supernet else None,
            "seed": self.seed,
            "inputs": tensors_sha256([self.images] + ([] if self.labels is None else [self.labels])),
        }
        return ScoreCache(self.cache_dir, context)


@contextmanager
def _differentiable(device: torch.device) -> Iterator[None]:
    """Turn gradients on and mixed precision off, whatever a Trainer has set."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        repeatable_float32(device),
        fastest_products(device),
        # The gradient of a GPU's fused attention adds in no fixed order.
        sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext(),
    ):
        yield
