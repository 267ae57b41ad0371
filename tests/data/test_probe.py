import subprocess
import sys
from functools import partial

import pytest
import torch
from PIL import Image

from tests.data.pictures import said, write_tree
from vitlab.data.probe import draw_images
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import VitlabError

draw = partial(draw_images, count=2, size=16, seed=0)


@pytest.mark.parametrize("name", ["gaussian", "shapes", "folder"])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_an_image_depends_on_the_seed_and_not_on_the_count(tmp_path, name, noise):
    source = Source(name, write_tree(tmp_path, {"a": 5, "b": 5}) if name == "folder" else None)
    few, many = draw(source, noise=noise), draw(source, count=5, noise=noise)
    assert many.images.shape == (5, 3, 16, 16) and many.images.dtype == torch.float32
    assert torch.equal(few.images, many.images[:2]) and len(many.images.unique(dim=0)) == 5
    assert not torch.equal(few.images, draw(source, seed=1, noise=noise).images)
    assert ("synthetic" in " ".join(few.notes)) == (name != "folder")


def test_noise_is_independent_of_the_gaussian_image():
    clean, noisy = (draw(Source("gaussian"), size=64, noise=noise).images for noise in (0, 0.5))
    spreads = torch.stack([clean.std(), (noisy - clean).std(), noisy.std()])
    assert spreads.tolist() == pytest.approx([1, 0.5, 1.25**0.5], abs=0.02)


def test_gaussian_images_need_no_image_library():
    code = (
        "import sys; from vitlab.data.source import Source; assert 'numpy' not in sys.modules;"
        "from vitlab.data.probe import draw_images; draw_images(Source('gaussian'), count=1, size=8, seed=0);"
        "assert not {'PIL', 'timm', 'torchvision'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pictures_are_centre_cropped_and_normalised(tmp_path):
    image = Image.new("RGB", (96, 32), "blue")
    image.paste("red", (28, 0, 68, 32))
    image.save(tmp_path / "a.png")
    red = torch.tensor([(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225]).view(1, 3, 1, 1)
    assert torch.allclose(draw(Source("folder", str(tmp_path)), count=1).images, red, atol=1e-5)


def test_only_training_images_are_drawn(tmp_path):
    source = Source("folder", write_tree(tmp_path, {"train/a": 3, "train/b": 3, "test/a": 3}))
    for split in ("val", "test"):
        images = open_split(source, split, 0)
        for index in range(len(images)):
            images.path(index).write_bytes(b"")  # drawing it would raise
    assert len(draw(source, count=4).images) == 4
    with pytest.raises(VitlabError, match=r"has 4 images .* needs 5"):
        draw(source, count=5)


@pytest.mark.parametrize(
    ("name", "counts", "fields", "note"),
    [
        ("folder", {".": 2}, {}, "2 unlabelled images"),
        ("folder", {"train": 2, "test/a": 3}, {}, "2 unlabelled images"),
        ("folder", {"val/a": 2, "test/a": 2}, {}, "the val images are used"),
        ("imagenet", {"val/n01440764": 2}, {}, "the test images are used"),
        ("imagenet", {"val": 2}, {}, "the test images are used"),
        ("imagenet_c", {"fog/1/n01440764": 2}, {"corruption": "fog", "severity": 1}, "the test images are"),
    ],
)
def test_other_images_serve_with_a_note(tmp_path, name, counts, fields, note):
    assert note in said(draw(Source(name, write_tree(tmp_path, counts), **fields)))


def test_unreadable_pictures_are_named_or_skipped(tmp_path):
    root = write_tree(tmp_path, {".": 2})
    for number in range(8):
        (tmp_path / f"empty{number}.jpg").touch()
    with pytest.raises(VitlabError, match=r"empty\d.jpg"):
        draw(Source("folder", root))
    assert "skipped" in said(draw(Source("folder", root, skip_unreadable=True)))
    with pytest.raises(VitlabError, match="has 2 images"):
        draw(Source("folder", root, skip_unreadable=True), count=3)


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(VitlabError, match="no images"):
        draw(Source("folder", str(tmp_path)))


@pytest.mark.parametrize("bad", [{"count": 0}, {"size": 0}, {"seed": -1}, {"noise": float("nan")}])
def test_bad_numbers_are_refused(bad):
    with pytest.raises(VitlabError):
        draw(Source("gaussian"), **bad)
