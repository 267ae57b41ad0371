"""timm's training augmentation, split as timm's own loader splits it: by picture, then by batch."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from timm.data.mixup import Mixup, mixup_target
from timm.data.random_erasing import RandomErasing
from timm.data.transforms_factory import create_transform
from torch import Tensor
from torchvision.transforms import Compose, RandomCrop

from vitlab.data.pixels import beside
from vitlab.errors import VitlabError


def seed_globally(seed: int, device: torch.device) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, from which timm draws."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)  # torch.manual_seed is too slow to call for every batch
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


class Augmentation:
    def __init__(
        self,
        size: int | tuple[int, int],
        mean: Sequence[float],
        std: Sequence[float],
        num_classes: int,
        *,
        min_crop: float,
        flip: float,
        auto_augment: str | None,
        erasing: float,
        mixup: float,
        cutmix: float,
        label_smoothing: float,
        shift: float = 0,
    ) -> None:
        aspect = 1 if isinstance(size, int) else size[1] / size[0]
        try:
            self._transform = create_transform(
                size,
                is_training=True,
                scale=(min_crop, 1.0),
                ratio=(aspect * 3 / 4, aspect * 4 / 3),
                hflip=flip,
                color_jitter=None,  # type: ignore[arg-type]
                auto_augment=auto_augment,
                interpolation="bicubic",
                mean=tuple(np.broadcast_to(mean, 3)),
                normalize=False,
            )
        except (AssertionError, ValueError, IndexError, KeyError) as error:
            raise VitlabError(
                f"recipe.auto_augment={auto_augment!r} is no timm policy; "
                "valid choices include rand-m9-mstd0.5-inc1, original, v0, augmix-m5 and null"
            ) from error
        if most := round(shift * np.min(size)):
            self._transform = Compose([self._transform, RandomCrop(size, most, padding_mode="reflect")])
        self._mean, self._std = (255 * torch.tensor(values)[:, None, None] for values in (mean, std))
        self._erase = RandomErasing(erasing, mode="pixel", device="cpu")
        self._mix = Mixup(mixup, cutmix, label_smoothing=label_smoothing, num_classes=num_classes)

    def picture(self, image: Image.Image) -> Tensor:
        """Return the image cropped, flipped and distorted.

        It is uint8 [channels, height, width], which is cheap to pass between processes.
        """
        if len(self._mean) == 1:  # in three equal channels, since not every policy of timm's takes one
            return self._transform(image.convert("L").convert("RGB"))[:1]
        return self._transform(image)

    def batch(self, pictures: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return normalised, erased and mixed images and targets [batch, classes], on the same device."""
        mean, std = beside(self._mean, pictures), beside(self._std, pictures)
        return self.mixed(pictures.float().sub_(mean).div_(std), labels)

    def mixed(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return erased and mixed images and their targets, from normalised images.

        It changes `images` in place.
        """
        device, mix = images.device, self._mix
        if self._erase.probability:
            self._erase.device = str(device)
            images = self._erase(images)
        if not (mix.mixup_alpha or mix.cutmix_alpha):
            return images, mixup_target(labels, mix.num_classes, smoothing=mix.label_smoothing)
        count = len(images)
        if count % 2:  # timm mixes the first with the last, and so on: the first image is paired with itself
            images, labels = torch.cat([images, images[:1]]), torch.cat([labels, labels[:1]])
        images, targets = mix(images, labels)
        return images[:count], targets[:count]
