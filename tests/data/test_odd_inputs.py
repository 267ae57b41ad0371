"""Grey and non-square inputs in the transforms, and classes under a lone logit."""

import numpy as np
import pytest
import torch
from PIL import Image

from vitlab.data.augmentation import Augmentation, seed_globally
from vitlab.data.class_matching import match_classes
from vitlab.data.evaluation import eval_transform
from vitlab.data.imageset import ArraySet, FileSet
from vitlab.data.squares import Resizer
from vitlab.models.model_spec import ModelSpec, Preprocessing

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8))
PLAIN = {"min_crop": 1, "flip": 0, "auto_augment": None, "erasing": 0, "mixup": 0, "cutmix": 0}


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_grey_input_is_one_channel_of_the_grey_picture(mode):
    steps = {"img_size": (32, 16), "crop_pct": 0.9, "interpolation": "bicubic", "crop_mode": mode}
    grey = eval_transform(mean=[0.4], std=[0.2], **steps)(PICTURE)
    rgb = eval_transform(mean=[0.4] * 3, std=[0.2] * 3, **steps)(PICTURE.convert("L").convert("RGB"))
    assert grey.shape == (1, 32, 16)
    torch.testing.assert_close(grey, rgb[:1])


@pytest.mark.parametrize("policy", [None, "rand-m9-mstd0.5-inc1", "original", "augmix-m5"])
def test_every_policy_takes_grey_and_tall_images(policy):
    options = PLAIN | {"auto_augment": policy, "erasing": 1, "cutmix": 1, "label_smoothing": 0}
    augmentation = Augmentation((32, 16), [0.5], [0.2], 2, **options)
    seed_globally(0, torch.device("cpu"))
    pictures = torch.stack([augmentation.picture(PICTURE) for _ in range(9)])
    assert augmentation.batch(pictures, torch.arange(9) % 2)[0].shape == (9, 1, 32, 16)


def test_training_crops_have_the_shape_of_the_input():
    tall = PICTURE.crop((0, 0, 16, 48))
    found = Augmentation((48, 16), [0.5] * 3, [0.2] * 3, 2, label_smoothing=0, **PLAIN).picture(tall)
    assert np.array_equal(found.permute(1, 2, 0), tall)


def test_a_lone_logit_with_one_name_takes_any_other_class_as_negative():
    spec = ModelSpec(timm_name="net", num_classes=1, classes=("ill",), preprocessing=Preprocessing())
    images = FileSet(keys=("a", "b", "c"), labels=(0, 1, 1), classes=("ill", "well"), root=None)
    assert match_classes(images, spec).images.labels == (1, 0, 0)


@pytest.mark.parametrize("size", [(32, 16), (16, 48)])
def test_tailoring_resizes_as_evaluation_does(tmp_path, size):
    images = ArraySet(keys=(0,), labels=(0,), classes=("a",), pixels=np.asarray(PICTURE)[None])
    (found,) = Resizer(images, 64, tmp_path).at(size, 0.9).batches([0], [1], 1)
    expected = eval_transform(img_size=size, mean=[0], std=[1], crop_pct=0.9, interpolation="bicubic")(
        PICTURE
    )
    assert (found[0] - expected).abs().mean() < 1 / 255  # they turn grey before and after rounding
