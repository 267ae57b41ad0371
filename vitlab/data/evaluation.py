"""Batches for evaluation: each image once, in order, without augmentation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Generator, Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from vitlab.data.imageset import ImageSet
from vitlab.data.pixels import Pixels
from vitlab.errors import VitlabError

Sample = tuple[Tensor, int, int]


class EvaluationBatch(NamedTuple):
    images: Tensor | Pixels  # [batch, channels, height, width]; always a tensor once on the device
    labels: Tensor  # [batch]
    indices: Tensor  # [batch], into the set of images


class _Samples(Dataset[Sample | VitlabError]):
    """The samples of an evaluation.

    An error is returned, not raised: PyTorch would put a worker's whole traceback into its message.
    """

    def __init__(self, images: ImageSet, transform: Callable[[Image.Image], Tensor]) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Sample | VitlabError:
        try:
            return self.transform(self.images.image(index)), self.images.labels[index], index
        except VitlabError as error:
            return VitlabError(str(error))


def _collate(wrap: Callable[[Tensor], Pixels] | None, samples: list[Sample | VitlabError]) -> Any:
    if errors := [sample for sample in samples if isinstance(sample, VitlabError)]:
        return errors[0]
    images, labels, indices = default_collate(samples)
    return EvaluationBatch(wrap(images) if wrap else images, labels, indices)


def _from_module(images: Any, indices: list[int]) -> EvaluationBatch:
    return EvaluationBatch(*images.evaluation_batch(indices))


class _RaisingLoader(DataLoader[Any]):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return map(_raising, super().__iter__())


def _raising(batch: Any) -> Any:
    if isinstance(batch, VitlabError):
        raise batch
    return batch


def eval_transform(
    *,
    img_size: int | tuple[int, int],
    mean: Sequence[float],
    std: Sequence[float],
    crop_pct: float,
    interpolation: str,
    crop_mode: str = "center",
    normalize: bool = True,
) -> Callable[[Image.Image], Tensor]:
    """Return timm's transform from an RGB picture to a network's input, which is grey for one `mean`."""
    from timm.data.transforms_factory import create_transform  # both take seconds to import
    from torchvision.transforms import Compose, Grayscale

    transform = create_transform(
        img_size,
        mean=tuple(mean),
        std=tuple(std),
        interpolation=interpolation,
        crop_pct=crop_pct,
        crop_mode=crop_mode,
        normalize=normalize,
    )
    return Compose([Grayscale(), *transform.transforms]) if len(mean) == 1 else transform


def eval_loader(
    images: ImageSet,
    *,
    img_size: int | tuple[int, int],
    mean: Sequence[float],
    std: Sequence[float],
    crop_pct: float,
    interpolation: str,
    batch_size: int,
    workers: int = 0,
    crop_mode: str = "center",
    device: torch.device | None = None,
) -> DataLoader[Any]:
    """Return a loader of `EvaluationBatch`es.

    For a `device` that is a GPU the images are `Pixels`, which become a tensor when they are moved there.
    """
    from vitlab.data.own import ModuleImages

    is_for_gpu = device is not None and device.type == "cuda"
    if isinstance(images, ModuleImages):
        images.check_fit(img_size, mean, std)
        indices: Any = range(len(images))
        return DataLoader(
            indices,
            batch_size,
            collate_fn=partial(_from_module, images),
            num_workers=images.loader.num_workers,
            worker_init_fn=images.loader.worker_init_fn,
            generator=Generator(),
            pin_memory=is_for_gpu,
        )
    transform = eval_transform(
        img_size=img_size,
        mean=mean,
        std=std,
        interpolation=interpolation,
        crop_pct=1.0 if images.cropped else crop_pct,
        crop_mode="squash" if images.cropped else crop_mode,
        normalize=not is_for_gpu,
    )
    return _RaisingLoader(
        _Samples(images, transform),
        batch_size=batch_size,
        num_workers=workers,
        collate_fn=partial(_collate, partial(Pixels, mean=mean, std=std) if is_for_gpu else None),
        pin_memory=is_for_gpu,
        generator=Generator(),  # or each pass would draw from the generator that training uses
    )
