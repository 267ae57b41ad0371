"""Top-1 accuracy of subnets with the weights that they inherit from a supernet."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vitlab.errors import VitlabError
from vitlab.models.autoformer import AutoFormer
from vitlab.models.features import no_tap
from vitlab.proxies.arithmetic import arithmetic
from vitlab.proxies.autoformer_runner import AutoFormerRunner
from vitlab.proxies.fingerprint import code_sha256
from vitlab.proxies.scorer import even_chunks
from vitlab.proxies.sublayers import Sublayer, sublayer_path
from vitlab.proxies.workers import device_workers
from vitlab.spaces.architecture import Architecture
from vitlab.spaces.autoformer.architecture import AutoFormerArch
from vitlab.storage.cache import NumberCache

CHUNK = 64  # subnets for each pass over the images; a killed job loses at most one


class InheritedScorer:
    """Scores in percent. `batches` gives (images, labels, ...) afresh each time it is iterated.

    `progress` is a folder of this run's own, in which finished scores outlive a kill.
    """

    def __init__(
        self,
        supernet: AutoFormer,
        batches: Iterable[Sequence[Any]],
        data_name: str,
        progress: Path | None = None,
    ) -> None:
        self.supernet, self.batches, self.data_name = supernet, batches, data_name
        self._cache = NumberCache(progress, {"code": code_sha256(), "data": data_name}) if progress else None
        self._runners: dict[torch.device, AutoFormerRunner] = {}

    def __str__(self) -> str:
        return f"inherited top-1 on {self.data_name}"

    def prepare(self, archs: Sequence[Architecture]) -> None:
        for arch in archs:
            if not isinstance(arch, AutoFormerArch):
                raise VitlabError(f"{arch.text} cannot inherit weights; only AutoFormer has a supernet")
            self.supernet.checked(arch)

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, float]:
        rows = self._cache.within(arithmetic(device)).read(["top1"]) if self._cache else {}
        return {arch: rows[arch.text][0] for arch in archs if arch.text in rows}

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        return even_chunks(sorted(archs, key=sublayer_path), CHUNK, shards)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        self.prepare(archs)
        device, ordered = torch.device(device), sorted(set(archs), key=sublayer_path)
        if device not in self._runners:
            self._runners[device] = AutoFormerRunner(deepcopy(self.supernet), device)
        count = partial(_count_correct, self._runners[device], [sublayer_path(arch) for arch in ordered])
        correct, seen = torch.zeros(len(ordered), dtype=torch.long, device=device), 0
        running: deque[Callable[[], Tensor]] = deque()
        with device_workers(device) as workers:
            for images, labels, *_ in self.batches:
                seen += len(labels)
                running.append(workers.start(partial(count, images.to(device), labels.to(device))))
                if len(running) >= workers.capacity:
                    correct += running.popleft()()
            correct += sum(result() for result in running)
        scores = {arch: 100 * hits / seen for arch, hits in zip(ordered, correct.tolist(), strict=True)}
        if self._cache:
            cache = self._cache.within(arithmetic(device))
            cache.write([arch.text for arch in scores], {"top1": list(scores.values())})
        return [scores[arch] for arch in archs]


@torch.inference_mode()
def _count_correct(
    runner: AutoFormerRunner, paths: Sequence[Sequence[Sublayer]], images: Tensor, labels: Tensor
) -> Tensor:
    """Depth first: each of the sorted `paths` starts where it leaves the one before."""
    outputs, counts = [images], []
    previous: Sequence[Sublayer] = ()
    for path in paths:
        shared = next(
            (i for i, pair in enumerate(zip(previous, path, strict=False)) if pair[0] != pair[1]),
            len(previous),
        )
        del outputs[shared + 1 :]
        for sublayer in path[shared:]:
            outputs.append(runner(sublayer, outputs[-1], no_tap))
        logits = runner.supernet.classify(outputs[-1])
        counts.append(((logits.argmax(-1) == labels) & logits.isfinite().all(-1)).sum())
        previous = path
    return torch.stack(counts)
