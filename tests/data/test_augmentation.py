import pytest
import torch
from PIL import Image

from tests.data.pictures import write_tree
from vitlab.data import memory_cache
from vitlab.data.augmentation import Augmentation, seed_globally
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import VitlabError

NONE = {"min_crop": 1, "flip": 0, "auto_augment": None, "erasing": 0, "mixup": 0, "cutmix": 0}


def augmentation(label_smoothing=0, **settings):
    return Augmentation(8, (0.5, 0, 0), (0.5, 1, 2), 5, **NONE | settings, label_smoothing=label_smoothing)


def test_normalising_and_smoothing():
    plain = augmentation(label_smoothing=0.1)
    picture = plain.picture(Image.new("RGB", (20, 30), (0, 51, 255)))
    images, targets = plain.batch(picture[None], torch.tensor([1]))
    torch.testing.assert_close(images[0], torch.tensor([-1, 0.2, 0.5])[:, None, None].expand(3, 8, 8))
    torch.testing.assert_close(targets, torch.tensor([[0.02, 0.92, 0.02, 0.02, 0.02]]))


def test_a_shift_moves_a_picture_by_at_most_its_share():
    image = Image.new("RGB", (8, 8))
    image.putpixel((4, 4), (255, 0, 0))
    seed_globally(0, torch.device("cpu"))
    shifting = augmentation(shift=0.125)
    places = {divmod(int(shifting.picture(image)[0].argmax()), 8) for _ in range(100)}
    assert places == {(row, column) for row in (3, 4, 5) for column in (3, 4, 5)}


@pytest.mark.parametrize("count", [1, 4, 5])
@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_targets_follow_the_mixed_pixels_in_a_batch_of_any_size(kind, count):
    labels = torch.arange(count)
    pictures = (51 * labels).to(torch.uint8)[:, None, None, None].repeat(1, 3, 8, 8)
    seed_globally(0, torch.device("cpu"))
    images, targets = augmentation(**{kind: 5.0}).batch(pictures, labels)
    torch.testing.assert_close(images[:, 1].mean((1, 2)), targets @ torch.arange(5.0) / 5)
    assert len(images) == count
    assert count == 1 or targets[1].max() < 1


@pytest.mark.parametrize(
    "setting", [{"min_crop": 0.1}, {"flip": 1}, {"auto_augment": "rand-m9-n6"}, {"erasing": 1}], ids=str
)
def test_each_setting_changes_the_image_and_a_seed_repeats_it(setting):
    image = Image.linear_gradient("L").rotate(90).convert("RGB")

    def drawn(**settings):
        seed_globally(1, torch.device("cpu"))
        chosen = augmentation(**settings)
        return chosen.batch(chosen.picture(image)[None], torch.tensor([0]))[0]

    assert torch.equal(drawn(**setting), drawn(**setting))
    assert not torch.equal(drawn(**setting), drawn())


@pytest.mark.parametrize("policy", ["strong", "rand-x9"])
def test_an_unknown_policy_is_refused(policy):
    with pytest.raises(VitlabError, match=r"recipe.auto_augment.*rand-m9"):
        augmentation(auto_augment=policy)


@pytest.mark.parametrize("fits", [True, False])
def test_pictures_are_kept_only_where_the_whole_set_would_fit(tmp_path, monkeypatch, fits):
    monkeypatch.setattr(memory_cache, "MEMORY_BYTES", 4 * 12 * 10 * 4 - (not fits))
    files = open_split(Source("folder", write_tree(tmp_path, {"a": 2, "b": 2}), val_fraction=0), "train", 0)
    images = memory_cache.with_memory_cache(files)
    assert [(image.tobytes(), label) for image, label in images] == [(i.tobytes(), n) for i, n in files]
    assert (images.image(3) is images.image(3)) == fits
