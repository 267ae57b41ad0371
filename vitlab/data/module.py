"""The LightningDataModules that the training tasks fit on."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vitlab.data.augmentation import Augmentation, seed_globally
from vitlab.data.batching import Batching, Order, Pass, PassSampler
from vitlab.data.imageset import ImageSet
from vitlab.data.own import CPU, ModuleImages, images_and_labels
from vitlab.data.pixels import beside
from vitlab.errors import VitlabError


class TrainingBatch(NamedTuple):
    images: Tensor  # [batch, channels, height, width]
    targets: Tensor  # labels [batch] as loaded; probabilities [batch, classes] once on the device
    weight: float  # its share of the optimiser step
    seed: int


class _Passes(Dataset[TrainingBatch | VitlabError]):
    def __init__(self, images: ImageSet, augmentation: Augmentation) -> None:
        self.images, self.augmentation = images, augmentation

    def __getitem__(self, wanted: Pass) -> TrainingBatch | VitlabError:
        seed_globally(wanted.seed, CPU)
        try:
            pictures = [self.augmentation.picture(self.images.image(index)) for index in wanted.indices]
        except VitlabError as error:
            return VitlabError(str(error))  # raised in a worker, it would gain a traceback as its message
        labels = torch.tensor([self.images.labels[index] for index in wanted.indices])
        return TrainingBatch(torch.stack(pictures), labels, wanted.weight, wanted.seed + 1)


class TrainingData(LightningDataModule):
    """The data module of a training run.

    Each pass is seeded afresh, so neither the number of workers nor an interruption changes a run.
    """

    sampler_class = PassSampler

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
        passes, order, options = self._source()
        rank = self.trainer.global_rank
        sampler = self.sampler_class(
            self.batching, repeats=self.repeats, seed=self.seed, rank=rank, order=order
        )
        # On resuming, Lightning starts the workers before it sets the epoch, and current_epoch lags.
        epochs: Any = self.trainer.fit_loop.epoch_progress.current
        sampler.set_epoch(epochs.processed)
        return DataLoader(
            passes,
            batch_size=None,
            sampler=sampler,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            **options,
        )

    def _source(self) -> tuple[Dataset[Any], Order | None, dict[str, Any]]:
        """Return the passes' data set, their order if it is not the usual one, and the loader's options."""
        return _Passes(self.images, self.augmentation), None, {}

    def val_dataloader(self) -> Any:
        return [] if self.validation is None else self.validation

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, VitlabError):
            raise batch
        if not isinstance(batch, TrainingBatch):
            return batch
        seed_globally(batch.seed, batch.targets.device)  # for the network's drop-path too
        images, targets = self._augmented(batch)
        return batch._replace(images=images, targets=targets)

    def _augmented(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        return self.augmentation.batch(batch.images, batch.targets)


class _OwnPasses(Dataset[TrainingBatch]):
    """The passes over a user's data set.

    `images` holds the user's whole batch, until their hooks have run.
    """

    def __init__(self, images: ModuleImages) -> None:
        self.images = images

    def __getitem__(self, wanted: Pass) -> TrainingBatch:
        seed_globally(wanted.seed, CPU)
        return TrainingBatch(
            self.images.collated(wanted.indices), torch.empty(0), wanted.weight, wanted.seed + 1
        )


class OwnTrainingData(TrainingData):
    """Trains with the data set, sampler, collate function and batch hooks of a user's data module.

    They run in seeded passes like vitlab's own, so that DDP and continuing work in the same way.
    """

    images: ModuleImages

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if not isinstance(batch, TrainingBatch):
            return batch
        self.images.module.trainer = self.trainer
        seed_globally(batch.seed + 1, CPU)
        return batch._replace(images=self.images.module.on_before_batch_transfer(batch.images, 0))

    def _augmented(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        images, labels = images_and_labels(self.images.module.on_after_batch_transfer(batch.images, 0))
        self.images.module.trainer = None  # workers that are spawned get a copy of the module
        return self.augmentation.mixed(images, beside(self._positions, labels)[labels])

    @cached_property
    def _positions(self) -> Tensor:
        """Return the model's label for each of the data module's labels."""
        given = torch.tensor([self.images.given_labels[key] for key in self.images.keys])
        positions = torch.arange(max(len(self.images.classes), int(given.max()) + 1))
        return positions.index_put((given,), torch.tensor(self.images.labels))

    def _source(self) -> tuple[Dataset[Any], Order | None, dict[str, Any]]:
        return _OwnPasses(self.images), self._order, {"worker_init_fn": self.images.loader.worker_init_fn}

    def _order(self, seed: int) -> list[int]:
        sampler = self.images.loader.sampler
        seed_globally(seed, CPU)
        if isinstance(generator := getattr(sampler, "generator", None), torch.Generator):
            generator.manual_seed(seed)
        order = list(map(int, sampler))
        if strays := set(order) - self.images.given_labels.keys():
            raise VitlabError(
                f"dataset: the training sampler drew image {min(strays)}, which it left out when the splits "
                "were checked; give train_dataloader a Subset of the training images, and sample from that"
            )
        return order
