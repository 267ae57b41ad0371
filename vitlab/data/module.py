"""The LightningDataModule of all training tasks."""

from typing import Any, NamedTuple

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vitlab.data.augmentation import Augmentation, seed_globally
from vitlab.data.batching import Batching, Pass, PassSampler
from vitlab.data.imageset import ImageSet
from vitlab.errors import VitlabError


class TrainingBatch(NamedTuple):
    images: Tensor  # [batch, 3, size, size]
    targets: Tensor  # labels [batch] as loaded; probabilities [batch, classes] once on the device
    weight: float  # its share of the optimiser step
    seed: int


class _Passes(Dataset[TrainingBatch | VitlabError]):
    def __init__(self, images: ImageSet, augmentation: Augmentation) -> None:
        self.images, self.augmentation = images, augmentation

    def __getitem__(self, wanted: Pass) -> TrainingBatch | VitlabError:
        seed_globally(wanted.seed, torch.device("cpu"))
        try:
            pictures = [self.augmentation.picture(self.images.image(index)) for index in wanted.indices]
        except VitlabError as error:
            return VitlabError(str(error))  # raised in a worker, it would gain a traceback as its message
        labels = torch.tensor([self.images.labels[index] for index in wanted.indices])
        return TrainingBatch(torch.stack(pictures), labels, wanted.weight, wanted.seed + 1)


class TrainingData(LightningDataModule):
    """Each pass is seeded afresh, so neither the number of workers nor an interruption changes a run."""

    def __init__(
        self,
        images: ImageSet,
        augmentation: Augmentation,
        batching: Batching,
        *,
        validation: DataLoader[Any] | None = None,
        repeats: int = 1,
        seed: int = 0,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self.images, self.augmentation, self.batching = images, augmentation, batching
        self.validation, self.repeats, self.seed, self.workers = validation, repeats, seed, workers

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        rank = self.trainer.global_rank
        sampler = PassSampler(self.batching, repeats=self.repeats, seed=self.seed, rank=rank)
        # On resuming, Lightning starts the workers before it sets the epoch, and current_epoch lags.
        epochs: Any = self.trainer.fit_loop.epoch_progress.current
        sampler.set_epoch(epochs.processed)
        return DataLoader(
            _Passes(self.images, self.augmentation),
            batch_size=None,
            sampler=sampler,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> Any:
        return [] if self.validation is None else self.validation

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, VitlabError):
            raise batch
        if not isinstance(batch, TrainingBatch):
            return batch
        seed_globally(batch.seed, batch.images.device)  # for the network's drop-path too
        images, targets = self.augmentation.batch(batch.images, batch.targets)
        return batch._replace(images=images, targets=targets)
