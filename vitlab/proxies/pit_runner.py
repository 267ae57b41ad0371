"""Runs PiT sublayers. PiT has no supernet: each part is seeded from its place and shape."""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor, nn

from vitlab.models import pit
from vitlab.models.features import Tap
from vitlab.proxies.sublayers import Sublayer
from vitlab.spaces.architecture import Geometry

KEPT_PARTS = 400  # about 0.6 GB in the bundled space; drawing a part costs more than running it


class PitRunner:
    def __init__(self, geometry: Geometry, seed: int, device: torch.device) -> None:
        self.geometry, self.seed, self.device = geometry, seed, device
        self._part = lru_cache(KEPT_PARTS)(self._build)

    def __call__(self, sublayer: Sublayer, x: Tensor, tap: Tap) -> Tensor:
        return self._part(sublayer)(x, tap)

    def _build(self, sublayer: Sublayer) -> Callable[[Tensor, Tap], Tensor]:
        kind, width, size, stage, block = sublayer
        block_place = f"transformers.{stage}.blocks.{block}"
        parts: dict[str, tuple[Callable[[], nn.Module], str]] = {
            "stem": (partial(pit.Stem, self.geometry, width), ""),
            "pool": (partial(pit.PoolingSublayer, size, width), f"transformers.{stage}"),
            "attention": (partial(pit.AttentionSublayer, width, size), block_place),
            "mlp": (partial(pit.MlpSublayer, width, size), block_place),
            "norm": (partial(pit.FinalNorm, width), ""),
        }
        build, place = parts[kind]
        return pit.seeded(build, self.seed, place).to(self.device).eval()
