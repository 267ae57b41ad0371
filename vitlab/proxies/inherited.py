"""Top-1 accuracy of subnets with the weights that they inherit from a supernet."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vitlab.models.device_memory import BatchLimit
from vitlab.models.family import Supernet, networks_of
from vitlab.models.features import no_tap
from vitlab.models.probabilities import class_logits
from vitlab.models.sublayers import Path as SublayerPath
from vitlab.models.sublayers import Runner
from vitlab.proxies.engine import in_path_order
from vitlab.proxies.prefixes import PrefixWalk
from vitlab.proxies.score_cache import ScoreCache
from vitlab.proxies.scorer import even_chunks
from vitlab.proxies.workers import device_workers
from vitlab.spaces.architecture import Architecture

CHUNK = 64  # subnets for each pass over the images; a killed job loses at most one


class InheritedScorer:
    """Scores in percent. `batches` gives (images, labels, ...) afresh each time it is iterated.

    `progress` is a folder of this run's own, in which finished scores outlive a kill.
    """

    def __init__(
        self,
        supernet: Supernet,
        batches: Iterable[Sequence[Any]],
        data_name: str,
        progress: Path | None = None,
    ) -> None:
        self.supernet, self.batches, self.data_name = supernet, batches, data_name
        self._cache = ScoreCache(progress, {"data": data_name})
        self._runners: dict[torch.device, Runner] = {}
        self._limit = BatchLimit()

    def __str__(self) -> str:
        return f"inherited top-1 on {self.data_name}"

    def prepare(self, archs: Sequence[Architecture]) -> None:
        for arch in archs:
            self.supernet.checked(arch)

    def cached(
        self, archs: Sequence[Architecture], device: torch.device | str = "cpu"
    ) -> dict[Architecture, float]:
        return {arch: own["top1"] for arch, own in self._cache.read(archs, device, ["top1"]).items()}

    def chunks(
        self, archs: Sequence[Architecture], device: torch.device, shards: int
    ) -> list[list[Architecture]]:
        return even_chunks(in_path_order(archs), CHUNK, shards)

    def __call__(self, archs: Sequence[Architecture], device: torch.device | str = "cpu") -> list[float]:
        self.prepare(archs)
        device, ordered = torch.device(device), in_path_order(set(archs))
        networks = networks_of(self.supernet.arch)
        if device not in self._runners:
            self._runners[device] = networks.runner(self.supernet.arch, 0, self.supernet, device)
        in_part = partial(_count_correct, self._runners[device], list(map(networks.sublayers, ordered)))

        def count(images: Tensor, labels: Tensor) -> Tensor:
            return torch.stack(self._limit.in_parts(in_part, images, labels)).sum(0)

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
        self._cache.write({arch: {"top1": score} for arch, score in scores.items()}, device)
        return [scores[arch] for arch in archs]


@torch.inference_mode()
def _count_correct(runner: Runner, paths: Sequence[SublayerPath], images: Tensor, labels: Tensor) -> Tensor:
    """Return each of the sorted paths' correct answers."""
    walk, counts = PrefixWalk(images), []
    for path in paths:
        logits = class_logits(walk.along(path, lambda sublayer, x: runner(sublayer, x, no_tap)))
        counts.append(((logits.argmax(-1) == labels) & logits.isfinite().all(-1)).sum())
    return torch.stack(counts)
