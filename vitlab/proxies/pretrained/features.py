"""The pooled features of sub-networks on a sample of images. One pass gives every depth and pooling."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from vitlab.data.squares import Resizer
from vitlab.models.device_memory import BatchLimit
from vitlab.models.pretrained.network import CutViT
from vitlab.models.pretrained.networks import source_of
from vitlab.models.products import fastest_products
from vitlab.spaces.pretrained.architecture import POOLINGS, PretrainedArch

NARROWING_IMAGES = 256
KEPT_BYTES = 256 * 2**20
_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 65536}  # on a CPU, more would leave its cache


def batch_size(arch: PretrainedArch, device: torch.device) -> int:
    return max(1, _TOKENS_PER_BATCH.get(device.type, 2048) // arch.tokens[0].total)


@contextmanager
def precision_context(precision: str, device: torch.device) -> Iterator[None]:
    """Compute in one of Lightning's precisions, with the fastest products that it has."""
    kind = torch.float16 if precision == "16-mixed" else torch.bfloat16
    with torch.autocast(device.type, kind, enabled=precision.endswith("mixed")), fastest_products(device):
        yield


class Cutter:
    """Cuts sub-networks, narrowing them on the first images of `sample`."""

    def __init__(self, sample: Resizer, *, own_head: bool = False) -> None:
        self.sample, self.own_head = sample, own_head

    def batches(self, arch: PretrainedArch, images: Resizer, device: torch.device) -> Iterator[Tensor]:
        steps = source_of(arch).preprocessing(arch.geometry.img_size, own_head=self.own_head)
        resized = images.at(steps.img_size, steps.crop_pct)
        return resized.batches(steps.mean, steps.std, batch_size(arch, device), device)

    def __call__(self, arch: PretrainedArch, device: torch.device) -> CutViT:
        images = None
        if arch.is_narrowed:
            count = -(-NARROWING_IMAGES // batch_size(arch, device))
            images = torch.cat([*islice(self.batches(arch, self.sample, device), count)])[:NARROWING_IMAGES]
        return source_of(arch).cut(arch, images, own_head=self.own_head).to(device)


def trunk_of(arch: PretrainedArch) -> PretrainedArch:
    """Return what `arch` shares with all that differ from it only in their depth and pooling."""
    return replace(arch, reach=arch.backbone.depth, pooling="cls")


class SharedFeatures:
    """Keeps the features of the latest trunks, in 16 bits, so that a search runs each one about once."""

    def __init__(self, cutter: Cutter, precision: str = "32-true") -> None:
        self.cutter, self.precision = cutter, precision
        self.passes, self._limit = 0, BatchLimit()
        self._kept: OrderedDict[PretrainedArch, list[Tensor]] = OrderedDict()

    def of_head(self, arch: PretrainedArch, device: torch.device) -> Tensor:
        """Return what the head reads: [images, features]."""
        first, second = self._by_block(arch, device)[-1].to(device, torch.float32).chunk(2, -1)
        return torch.cat([first if part == "cls" else second for part in POOLINGS[arch.pooling]], -1)

    def of_blocks(self, arch: PretrainedArch, device: torch.device) -> Tensor:
        """Return the class token and the mean token, standardised and averaged over the blocks.

        Fine-tuning soon brings to the head what any block holds, so the last alone would underrate depth.
        """
        blocks = torch.stack(self._by_block(arch, device)).to(device, torch.float32)
        deviation, mean = torch.std_mean(blocks, 1, keepdim=True)
        return ((blocks - mean) / deviation.clamp_min(1e-4)).mean(0)

    def _by_block(self, arch: PretrainedArch, device: torch.device) -> list[Tensor]:
        trunk = trunk_of(arch)
        if len(self._kept.get(trunk, ())) < arch.depth:
            self._kept[trunk] = self._run(arch, device)
        self._kept.move_to_end(trunk)
        while (
            len(self._kept) > 1 and sum(t.nbytes for kept in self._kept.values() for t in kept) > KEPT_BYTES
        ):
            self._kept.popitem(last=False)
        return self._kept[trunk][: arch.depth]

    @torch.no_grad()
    def _run(self, arch: PretrainedArch, device: torch.device) -> list[Tensor]:
        network, pooling = self.cutter(arch, device), "pair" if arch.pooling == "pair" else "both"
        self.passes += 1

        def by_depth(images: Tensor) -> list[Tensor]:
            tokens = network.embed(images)
            return [network.pooled(tokens := block(tokens), pooling).half() for block in network.blocks]

        with precision_context(self.precision, device):
            batches = self.cutter.batches(arch, self.cutter.sample, device)
            parts = [part for images in batches for part in self._limit.in_parts(by_depth, images)]
        return [torch.cat(found).cpu() for found in zip(*parts, strict=True)]
