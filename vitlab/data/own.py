"""A user's own images: a Dataset of (PIL image, label) for each split, or one LightningDataModule."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import index as whole_number
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from lightning import LightningDataModule
from PIL import Image
from torch import Tensor
from torch.utils import data
from torch.utils.data import DataLoader, Dataset

from vitlab.data.augmentation import seed_globally
from vitlab.data.decoding import to_rgb
from vitlab.data.imageset import CONTENT, ImageSet, digest_of, pixel_content
from vitlab.data.source import MODULE, SPLITS, Source, Split
from vitlab.data.store import Store
from vitlab.errors import VitlabError, first_line
from vitlab.storage.locations import cache_dir

CPU = torch.device("cpu")
MAX_CLASSES = 100_000  # a larger label is taken for a mistake
_SURVEY_BATCH = 64
_TRIAL_DRAWS = 4  # of a sampler, to see whether it always gives the same samples


@dataclass(frozen=True, eq=False, kw_only=True)
class DatasetImages(ImageSet):
    """The pictures of a user's Dataset. The keys are indices of `dataset`."""

    dataset: Any = field(repr=False)

    def image(self, index: int) -> Image.Image:
        return to_rgb(self.dataset[self.keys[index]][0])

    def _content(self) -> int:
        assert self.contents is not None
        return digest_of(self.contents.tobytes())


@dataclass(frozen=True, eq=False, kw_only=True)
class ModuleImages(DatasetImages):
    """The images of one of a data module's loaders, as tensors that are ready for the network."""

    module: Any = field(repr=False)
    loader: DataLoader[Any] = field(repr=False)
    given_labels: dict[int, int] = field(repr=False)  # by key, before any matching to a model's classes
    shape: tuple[int, int, int]  # channels, height and width

    def image(self, index: int) -> Image.Image:
        raise VitlabError(
            "dataset: this task needs pictures, and a data module gives tensors; name a Dataset of "
            "(PIL image, label) as dataset.train, or use dataset=folder"
        )

    @property
    def normalisation(self) -> dict[str, tuple[float, ...]]:
        """Return the module's attributes `mean` and `std`, where it has them."""
        stated = {name: getattr(self.module, name, None) for name in ("mean", "std")}
        return {
            name: tuple(np.broadcast_to(np.ravel(value), self.shape[0]).tolist())
            for name, value in stated.items()
            if value is not None
        }

    def check_fit(self, img_size: int | tuple[int, int], mean: Sequence[float], std: Sequence[float]) -> None:
        """Refuse a model that expects other tensors."""
        (channels, *own), wanted = self.shape, np.broadcast_to(img_size, 2).tolist()
        if channels != len(mean):
            kinds = {1: "grey", 3: "RGB"}
            raise VitlabError(
                f"dataset: gives {kinds[channels]} images, but the model reads {kinds[len(mean)]} ones; "
                "convert them in the data module"
            )
        if own != wanted:
            given, read = (str(h) if h == w else f"[{h},{w}]" for h, w in (own, wanted))
            raise VitlabError(
                f"dataset: gives images of {given} px, but the model reads {read} px; "
                f"resize them in the data module, or set backbone.img_size={given}"
            )
        for name, value in self.normalisation.items():
            if not np.allclose(value, expected := mean if name == "mean" else std, atol=1e-3):
                raise VitlabError(
                    f"dataset: its {name} is {list(value)}, but the model's is {list(expected)}; "
                    f"change the data module, or set backbone.{name}"
                )

    def collated(self, keys: Sequence[int]) -> Any:
        """Return the batch as the module's loader would, before the module's batch hooks."""
        return self.loader.collate_fn([self.dataset[key] for key in keys])

    def evaluation_batch(self, indices: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the images, labels and indices."""
        images, _ = _outside_training(self.module, self.collated([self.keys[index] for index in indices]))
        return images, torch.tensor([self.labels[index] for index in indices]), torch.tensor(indices)


def images_and_labels(batch: Any) -> tuple[Tensor, Tensor]:
    """Return a data module's batch as float images and labels [batch], or refuse it."""
    parts = batch[:2] if isinstance(batch, tuple | list) else [batch]
    if len(parts) == 2 and all(isinstance(part, Tensor) for part in parts):
        images, labels = parts
        are_images = images.dim() == 4 and images.shape[1] in (1, 3)
        are_indices = labels.shape == images.shape[:1] and not labels.is_floating_point()
        if are_images and are_indices and images.is_floating_point():
            return images.float(), labels.long()
    found = [f"{p.dtype} {list(p.shape)}" if isinstance(p, Tensor) else type(p).__name__ for p in parts]
    raise VitlabError(
        "dataset: a batch must be float images [batch, 3 or 1, height, width] and class indices [batch], "
        f"not {' and '.join(found)}"
    )


def _outside_training(module: Any, batch: Any) -> tuple[Tensor, Tensor]:
    """Run the module's batch hooks, which ask their Trainer whether it is training, as in an evaluation."""
    stages = dict.fromkeys(("training", "predicting", "sanity_checking"), False)
    module.trainer = SimpleNamespace(**stages, validating=True, testing=True, evaluating=True)
    return images_and_labels(module.on_after_batch_transfer(module.on_before_batch_transfer(batch, 0), 0))


@contextmanager
def _users_code(source: Source) -> Iterator[None]:
    try:
        yield
    except (VitlabError, MemoryError):
        raise
    except Exception as error:
        raise VitlabError(
            f"dataset: {source.name} raised {type(error).__name__}: {first_line(error)}"
        ) from error


class _OwnStore(Store):
    """The splits of a user's own data. Reading one passes over it once, for its labels and checksums."""

    def __init__(self, source: Source, seed: int, splits: Sequence[Split]) -> None:
        self.source, self.seed, self.splits = source, seed, tuple(splits)
        self.description = f"{source.name} has {' and '.join(splits) or 'no'} images only"
        self._training_classes: tuple[str, ...] | None = None

    def _classes(self, split: Split, labels: Sequence[int], *owners: Any) -> tuple[str, ...]:
        """Return the first of the `owners`' attribute `classes`, or else the labels' numbers."""
        if not labels:
            raise VitlabError(f"dataset: the {split} split of {self.source.name} is empty")
        stated = next((names for owner in owners if (names := _stated_classes(owner))), None)
        if stated and self._training_classes not in (None, stated):
            raise VitlabError(f"dataset: the {split} split lists other classes than the train split")
        numbers = map(str, range(min(max(labels) + 1, MAX_CLASSES)))
        classes = stated or self._training_classes or tuple(numbers)
        if strays := [label for label in labels if not 0 <= label < len(classes)]:
            raise VitlabError(
                f"dataset: the {split} split has the label {strays[0]}, outside 0 to {len(classes) - 1}"
            )
        if split == "train":
            self._training_classes = classes
        return classes


def _stated_classes(owner: Any) -> tuple[str, ...]:
    if isinstance(owner, data.Subset):
        return _stated_classes(owner.dataset)
    names = getattr(owner, "classes", None)
    return tuple(map(str, names)) if np.iterable(names) else ()


class DatasetStore(_OwnStore):
    def __init__(self, source: Source, seed: int) -> None:
        super().__init__(source, seed, [split for split in SPLITS if split in (source.targets or {})])

    def read(self, split: Split) -> ImageSet:
        seed_globally(self.seed, CPU)  # so that every process, and a continued run, gets the same images
        dataset, labels, contents = self.source.instantiate(split, Dataset), [], []
        with _users_code(self.source):
            for key in range(len(dataset)):
                image, label = dataset[key][:2]
                if not isinstance(image, Image.Image) or image.mode.startswith("I"):
                    raise VitlabError(
                        f"dataset.{split}: must give 8-bit PIL images, so leave out its transforms; "
                        "tensors can come from a LightningDataModule, named as dataset._target_"
                    )
                labels.append(whole_number(label))
                contents.append(pixel_content(np.asarray(to_rgb(image))))
        return DatasetImages(
            dataset=dataset,
            keys=tuple(range(len(labels))),
            labels=tuple(labels),
            classes=self._classes(split, labels, dataset),
            contents=np.array(contents, CONTENT),
        )


class ModuleStore(_OwnStore):
    def __init__(self, source: Source, seed: int) -> None:
        seed_globally(seed, CPU)  # so that a random split is the same in every process, and when continuing
        self.module = source.instantiate(MODULE, LightningDataModule)
        cache_dir().mkdir(parents=True, exist_ok=True)
        with _users_code(source), FileLock(cache_dir() / "prepare_data.lock"):
            self.module.prepare_data()
        own = [
            split
            for split in SPLITS
            if getattr(type(self.module), f"{split}_dataloader")
            is not getattr(LightningDataModule, f"{split}_dataloader")
        ]
        self.loaders: dict[Split, Any] = {}
        with _users_code(source):
            for stage, splits in (("fit", ("train", "val")), ("test", ("test",))):
                if wanted := [split for split in own if split in splits]:
                    seed_globally(seed, CPU)
                    self.module.setup(stage)
                    self.loaders |= {split: getattr(self.module, f"{split}_dataloader")() for split in wanted}
        super().__init__(source, seed, [split for split in own if self.loaders[split] not in (None, [])])

    def read(self, split: Split) -> ImageSet:
        loader, labels, contents, shapes = self.loaders[split], [], [], set()
        with _users_code(self.source):
            keys = self._keys(split, loader)
            survey = _Survey(self.module, loader, self.seed)
            workers = {"num_workers": loader.num_workers, "worker_init_fn": loader.worker_init_fn}
            for found in DataLoader(keys, _SURVEY_BATCH, collate_fn=survey, **workers):  # type: ignore[arg-type]
                if isinstance(found, VitlabError):
                    raise found
                labels += found[0]
                contents += found[1]
                shapes.add(found[2])
        classes = self._classes(split, labels, self.module, loader.dataset)
        if len(shapes) > 1 or len(labels) != len(keys):
            raise VitlabError(f"dataset: {split}_dataloader must give each sample once, and all at one size")
        return ModuleImages(
            module=self.module,
            loader=loader,
            dataset=loader.dataset,
            keys=tuple(keys),
            labels=tuple(labels),
            given_labels=dict(zip(keys, labels, strict=True)),
            classes=classes,
            contents=np.array(contents, CONTENT),
            shape=shapes.pop(),
            notes=(
                "A data module gives tensors, not pictures. Copies between splits, and images that the model "
                "has trained on, are found only where the tensors are equal, so keep the splits apart.",
            ),
        )

    def _keys(self, split: Split, loader: Any) -> list[int]:
        """Return the indices of the loader's data set that belong to the split."""
        if (
            not isinstance(loader, DataLoader)
            or loader.batch_size is None
            or isinstance(loader.dataset, data.IterableDataset)
            or isinstance(loader.sampler, data.DistributedSampler)
        ):
            raise VitlabError(
                f"dataset: {split}_dataloader must return one DataLoader with a batch_size, over a map-style "
                "Dataset and without a DistributedSampler, so that each image can be counted once"
            )
        everything = list(range(len(loader.dataset)))  # type: ignore[arg-type]
        if isinstance(loader.sampler, data.RandomSampler | data.WeightedRandomSampler):
            return everything
        draws = set()
        for number in range(_TRIAL_DRAWS):
            seed_globally(self.seed + number, CPU)
            draws.add(frozenset(map(int, loader.sampler)))
        if len(draws) == 1:
            return sorted(draws.pop())
        if split != "train":
            raise VitlabError(
                f"dataset: the sampler of {split}_dataloader draws other images each time, so no figure "
                "could be repeated; leave it out, or use a Subset"
            )
        return everything  # a later epoch may draw any of them


@dataclass
class _Survey:
    """Gives the labels, checksums and shape of some samples.

    An error is returned, not raised, as in the loaders.
    """

    module: Any
    loader: DataLoader[Any]
    seed: int

    def __call__(self, keys: list[int]) -> tuple[list[int], list[tuple[int, int]], Any] | VitlabError:
        seed_globally(self.seed + keys[0], CPU)  # so that random transforms give the same checksums again
        batch = self.loader.collate_fn([self.loader.dataset[key] for key in keys])
        try:
            images, labels = _outside_training(self.module, batch)
        except VitlabError as error:
            return VitlabError(str(error))
        return labels.tolist(), [pixel_content(image.numpy()) for image in images], tuple(images.shape[1:])


def own_store(source: Source, seed: int) -> Store:
    return ModuleStore(source, seed) if source.is_data_module else DatasetStore(source, seed)
