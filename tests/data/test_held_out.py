import shutil

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tests.data.pictures import said, write_picture, write_tree
from vitlab.data.contents import digests
from vitlab.data.held_out import History, open_evaluated, open_splits
from vitlab.data.probe import draw_images
from vitlab.data.source import Source
from vitlab.errors import VitlabError

NEW = History()


def folder(root, counts=None, **keys):
    return Source("folder", write_tree(root, counts or {}), **keys)


def test_a_copy_in_another_format_is_left_out_and_counted(tmp_path):
    source = folder(tmp_path, {"train/a": 5, "train/b": 5, "test/a": 2, "test/b": 2})
    for number in range(5):  # one of them is held out for validation
        Image.open(tmp_path / f"train/a/{number}.png").save(tmp_path / f"test/a/copy {number}.bmp")
    splits, evaluated = open_splits(source, 0, NEW), open_evaluated(source, "auto", 0, NEW)
    assert splits.test.keys == evaluated.images.keys == ("a/0.png", "a/1.png", "b/0.png", "b/1.png")
    assert splits.left_out_of("test") == evaluated.left_out == 5
    assert "Left out 5 of 9 test images" in splits.left_out["test"]


def test_a_test_split_that_copies_the_training_split_gives_no_figure(tmp_path):
    source = folder(tmp_path, {"train/a": 3, "train/b": 3})
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    splits = open_splits(source, 0, NEW)
    assert splits.test is None and "no test figure" in splits.left_out["test"]
    with pytest.raises(VitlabError, match=r"no test figure.*same pictures are in another split"):
        open_evaluated(source, "auto", 0, NEW)


def test_twins_within_the_training_folder_never_straddle_the_hold_out(tmp_path):
    source = folder(tmp_path, {"a": 10, "b": 10}, val_fraction=0.5)
    for number in range(10):
        shutil.copy(tmp_path / f"a/{number}.png", tmp_path / f"a/twin {number}.png")
    for seed in range(3):
        splits = open_splits(source, seed, NEW)
        assert splits.left_out_of("val") and not set(digests(splits.val)) & set(digests(splits.train))


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_or_added_file_brings_a_trained_image_back(tmp_path, seed):
    source = folder(tmp_path, {"a": 10, "b": 10})
    first = open_splits(source, 0, NEW)
    history = History(digests(first.train))
    write_picture(tmp_path / "a/00.png")
    shutil.copy(first.train.path(0), tmp_path / "b/moved.png")
    unseen = {*first.val.keys, "a/00.png"}
    assert set(open_evaluated(source, "auto", seed, history).images.keys) == unseen
    for images in (
        open_evaluated(source, "val", seed, history).images,
        open_splits(source, seed, history).val,
    ):
        assert len(images) == 2 and set(images.keys) <= unseen


def test_an_edit_of_the_same_size_changes_a_digest(tmp_path):
    found = []
    for colour in ("red", "blue"):
        write_tree(tmp_path, {"a": 0})
        Image.new("RGB", (4, 4), colour).save(tmp_path / "a/0.bmp")
        found.append(digests(open_evaluated(folder(tmp_path), "auto", 0, NEW).images)[0])
    assert found[0] != found[1]


def write_deep(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    encode = imagecodecs.png_encode if path.suffix == ".png" else imagecodecs.tiff_encode
    path.write_bytes(encode(values.astype(np.uint16)))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3)])
def test_deep_files_keep_their_tones_under_one_scale(tmp_path, bits, suffix, shape):
    bright = np.random.default_rng(0).integers(0, 256, shape)
    tones = {"train/a/0": bright, "train/b/0": bright // 8, "test/b/0": bright // 16}
    for name, values in tones.items():
        write_deep(tmp_path / f"{name}{suffix}", np.rint(values * (2**bits - 1) / 255))
    splits = open_splits(folder(tmp_path, val_fraction=0), 0, NEW)
    alone = open_evaluated(folder(tmp_path / "test"), "auto", 0, History(bit_depth=splits.bit_depth)).images
    assert splits.bit_depth == bits
    for image, name in zip([*splits.train, *splits.test, *alone], [*tones, "test/b/0"], strict=True):
        assert (np.asarray(image[0]) == np.atleast_3d(tones[name])).all()


def test_a_hot_pixel_does_not_darken_a_data_set(tmp_path):
    values = np.full((64, 64), 3200)
    values[0, 0] = 65535
    write_deep(tmp_path / "a/0.png", values)
    image = open_evaluated(folder(tmp_path), "auto", 0, NEW).images.image(0)
    assert (image.getpixel((0, 0)), image.getpixel((1, 1))) == ((255,) * 3, (200,) * 3)


def test_a_proxy_sees_the_same_tones(tmp_path):
    tones = np.random.default_rng(0).integers(0, 256, (8, 8))
    write_deep(tmp_path / "deep/0.png", 16 * tones)
    (tmp_path / "plain").mkdir()
    Image.fromarray(tones.astype(np.uint8)).save(tmp_path / "plain/0.png")
    deep, plain = (
        draw_images(folder(tmp_path / name), count=1, size=8, seed=0) for name in ("deep", "plain")
    )
    assert deep.images.equal(plain.images)


def test_files_beyond_the_models_scale_are_refused_until_theirs_is_stated(tmp_path):
    write_deep(tmp_path / "a/0.png", np.full((4, 4), 40_000))
    with pytest.raises(VitlabError, match=r"up to 40,000.*12-bit.*dataset.bit_depth"):
        open_evaluated(folder(tmp_path), "auto", 0, History(bit_depth=12))
    images = open_evaluated(folder(tmp_path, bit_depth=16), "auto", 0, History(bit_depth=12)).images
    assert images.image(0).getpixel((0, 0)) == (156,) * 3 and "16-bit data" in said(images)
