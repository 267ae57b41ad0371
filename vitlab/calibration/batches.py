"""Training batches that are the same on any number of processes, and however a step is cut into passes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from timm.data.distributed_sampler import RepeatAugSampler
from torch.utils.data import Dataset

from vitlab.data.augmentation import Augmentation, seed_globally
from vitlab.data.batching import Order, PassSampler
from vitlab.data.imageset import ImageSet
from vitlab.data.module import TrainingBatch, TrainingData
from vitlab.data.own import CPU
from vitlab.data.streams import stream
from vitlab.errors import VitlabError


class StepPart(NamedTuple):
    indices: list[int]
    picture_seeds: list[int]
    weight: float  # its share of the step's images, times the number of processes that DDP divides by
    seed: int  # of the whole step, for mixing


def dealt(count: int, parts: int) -> list[list[int]]:
    """Deal the places of `count` images into `parts`, of which the last may be empty.

    Mixup pairs a batch's first image with its last, and so on, and the first of an odd number with itself.
    Each part is ordered so that it has the same pairs as the whole.
    """
    odd = count % 2
    firsts = np.array_split(np.arange(odd, odd + count // 2), parts)
    hands = [[*own.tolist(), *(count - 1 + odd - own[::-1]).tolist()] for own in firsts]
    if odd:
        min(hands, key=len).insert(0, 0)
    return hands


class StepSampler(PassSampler):
    """Draws each step as one process would, and yields this process's parts of it."""

    def __iter__(self) -> Iterator[StepPart]:  # type: ignore[override]
        batching, processes = self.batching, self.num_replicas
        repeats = self._order.num_repeats
        shuffle = RepeatAugSampler(range(batching.images), 1, 0, num_repeats=repeats, selected_round=0)
        shuffle.set_epoch(int(stream(self.seed, "order", self.epoch).integers(2**63)))
        order, seeds = np.array(list(shuffle)), stream(self.seed, "augmentation", self.epoch)
        size = batching.shares[0] * processes
        for number, share in enumerate(batching.shares):
            step = order[number * size : (number + 1) * size]
            seed, *picture_seeds = seeds.integers(2**62, size=len(step) + 1).tolist()
            for own in dealt(len(step), batching.passes(share) * processes)[self.rank :: processes]:
                places = own or [0]  # DDP needs a pass of every process, so it gets one that weighs nothing
                weight = processes * len(own) / len(step)
                yield StepPart(step[places].tolist(), [picture_seeds[i] for i in places], weight, seed)


class _Parts(Dataset[TrainingBatch | VitlabError]):
    def __init__(self, images: ImageSet, augmentation: Augmentation) -> None:
        self.images, self.augmentation = images, augmentation

    def __getitem__(self, wanted: StepPart) -> TrainingBatch | VitlabError:
        pictures = []
        try:
            for index, seed in zip(wanted.indices, wanted.picture_seeds, strict=True):
                seed_globally(seed, CPU)
                pictures.append(self.augmentation.picture(self.images.image(index)))
        except VitlabError as error:
            return VitlabError(str(error))  # raised in a worker, it would gain a traceback as its message
        labels = torch.tensor([self.images.labels[index] for index in wanted.indices])
        return TrainingBatch(torch.stack(pictures), labels, wanted.weight, wanted.seed)


class StepData(TrainingData):
    """Only erasing and drop-path, which are drawn for a whole pass, depend on how a step is divided."""

    sampler_class = StepSampler

    def _source(self) -> tuple[Dataset[Any], Order | None, dict[str, Any]]:
        return _Parts(self.images, self.augmentation), None, {}


def by_whole_steps(data: TrainingData) -> TrainingData:
    """Return `data` with such batches. A user's data module keeps its own."""
    if type(data) is not TrainingData:
        return data
    options = {name: getattr(data, name) for name in ("validation", "repeats", "seed", "workers")}
    return StepData(data.images, data.augmentation, data.batching, **options)
