"""Scores by a function of one whole network at a time, or by a tally over shared sublayers."""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vitlab.errors import VitlabError
from vitlab.models.arithmetic import repeatable_float32
from vitlab.models.checksums import tensors_sha256
from vitlab.models.device_memory import BatchLimit
from vitlab.models.family import Supernet, at_size_of, enclosing_of, networks_of, tap_features
from vitlab.models.features import no_tap
from vitlab.models.products import fastest_products
from vitlab.models.sublayers import Runner
from vitlab.proxies.baselines.batch import ProxyBatch
from vitlab.proxies.baselines.catalogue import Baseline
from vitlab.proxies.baselines.combining import combined
from vitlab.proxies.baselines.functions import WHOLE, as_parts, find_function, imported
from vitlab.proxies.baselines.pass_size import pass_size
from vitlab.proxies.baselines.tallies import after_sublayer
from vitlab.proxies.engine import in_path_order
from vitlab.proxies.prefixes import PrefixWalk
from vitlab.proxies.score_cache import ScoreCache
from vitlab.proxies.scorer import Parts, even_chunks
from vitlab.proxies.sources import home_module, module_sources, unlisted_modules
from vitlab.spaces.architecture import Architecture

# A chunk is what a killed run loses. Sublayers are shared only within one.
CHUNK_IMAGES, SHARING_CHUNK_IMAGES = 16, 256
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
        self.is_tally = proxy.holds == "a sublayer"
        self.function = (
            imported(proxy.function) if self.is_tally else find_function(proxy.function, make_function)
        )
        self.sources = module_sources(*map(home_module, proxy.targets or [proxy.function]))
        self._check_imports_since(loaded)
        self._largest: Architecture | None = None
        self._make: Callable[[Architecture], nn.Module] | None = None
        self._runners: dict[torch.device, Runner] = {}
        self._pass_sizes: dict[torch.device, int] = {}
        self._limit = BatchLimit()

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
            self._largest, self._make, self._runners = largest, None, {}
        classes = min(arch.geometry.num_classes for arch in archs)
        if self.labels is not None and int(self.labels.max()) >= classes:
            raise VitlabError(
                f"dataset: has at least {int(self.labels.max()) + 1:,} classes, and these networks only "
                f"{classes:,} outputs; {self.proxy.title} needs one for each"
            )

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        if self.is_tally:
            return even_chunks(in_path_order(archs), max(1, SHARING_CHUNK_IMAGES // len(self.images)), shards)
        return even_chunks(archs, max(1, CHUNK_IMAGES // len(self.images)), shards)

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, Parts]:
        return self._cache.read(archs, device) if self._is_cacheable else {}

    def parts(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[Parts]:
        self.prepare(archs)
        device, found = torch.device(device), dict[Architecture, Parts]()
        with _differentiable(device):
            for chunk in self.chunks(archs, device, 1):
                loaded, size = set(sys.modules), self.batch_size or self._pass_size(chunk[0], device)
                if self.is_tally:
                    own = self._limit.retried(partial(self._tallied, chunk, device), size)
                else:
                    own = {
                        arch: self._limit.retried(partial(self._measure, arch, device), size)
                        for arch in chunk
                    }
                found |= own
                self._check_imports_since(loaded)
                if self._is_cacheable:
                    self._cache.write(own, device)
        return [found[arch] for arch in archs]

    def combine(self, parts: Sequence[Parts]) -> list[float]:
        if len({frozenset(own) for own in parts if all(map(math.isfinite, own.values()))}) > 1:
            raise VitlabError(f"the proxy {self.proxy.function} must name the same parts every time")
        return combined(parts, self.proxy.combine)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        """Return the score of each architecture.

        Where the score is made of ranks, they are those among `archs`.
        """
        return self.combine(self.parts(archs, device))

    def _pass_size(self, arch: Architecture, device: torch.device) -> int:
        if device not in self._pass_sizes:
            network, images = self._network(arch).to(device).eval(), at_size_of(arch, self.images)
            self._pass_sizes[device] = pass_size(self.proxy, network, images.to(device))
        return self._pass_sizes[device]

    def _measure(self, arch: Architecture, device: torch.device, batch_size: int) -> Parts:
        network = self._network(arch).to(device).eval()
        batch = ProxyBatch(
            arch,
            at_size_of(arch, self.images).to(device, copy=True),
            None if self.labels is None else self.labels.to(device, copy=True),
            self.seed,
            self.proxy.variant,
            batch_size,
        )
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(self.seed)
            return self._as_parts(partial(self.function, network, batch))

    def _tallied(
        self, archs: Sequence[Architecture], device: torch.device, batch_size: int
    ) -> dict[Architecture, Parts]:
        networks, tally = networks_of(archs[0]), self.function()
        if not networks.has_all_features:
            network, image = self._network(archs[0]).eval(), at_size_of(archs[0], self.images[:1].cpu())
            tap_features(network, archs[0], image.clone(), no_tap, tally.needs)
        images = at_size_of(archs[0], self.images) if networks.needs_one_geometry else self.images
        walk = PrefixWalk((tally, images.to(device, copy=True)))

        def result(arch: Architecture) -> Any:
            run = self._own_runner(arch, device) if tally.has_gradients else self._shared_runner(device)
            step = partial(after_sublayer, run, batch_size, self.seed)
            return walk.along(networks.sublayers(arch), step)[0].result(arch)

        return {arch: self._as_parts(partial(result, arch)) for arch in archs}

    def _shared_runner(self, device: torch.device) -> Runner:
        assert self._largest
        if device not in self._runners:
            networks = networks_of(self._largest)
            self._runners[device] = networks.runner(self._largest, self.seed, self.supernet, device)
        return self._runners[device]

    def _own_runner(self, arch: Architecture, device: torch.device) -> Runner:
        """Return a runner with gradients, which a family's shared one need not have."""
        network, networks = self._network(arch).to(device).eval(), networks_of(arch)
        first = networks.sublayers(arch)[0]
        return lambda sublayer, x, tap: networks.run(
            network, [sublayer], at_size_of(arch, x) if sublayer == first else x, tap
        )

    def _as_parts(self, measure: Callable[[], Any]) -> Parts:
        try:
            return as_parts(measure(), self.proxy.function)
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
