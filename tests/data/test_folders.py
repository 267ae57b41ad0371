import pickle
from collections import Counter

import pytest
from PIL import Image

from tests.data.pictures import said, write_picture, write_tree
from vitlab.data.source import Source
from vitlab.data.splits import SplitReader, open_split
from vitlab.errors import VitlabError

TRAIN = {"train/cat": 3, "train/dog": 3}


@pytest.fixture
def folder(tmp_path):
    return lambda counts, **fields: Source("folder", write_tree(tmp_path / "set", counts), **fields)


@pytest.mark.parametrize("name", ["val", "valid", "Validation"])
def test_a_validation_folder_is_used_as_it_is(folder, name):
    source = folder({**TRAIN, f"{name}/cat": 1, f"{name}/dog": 1})
    assert SplitReader(source, 0).available == ("train", "val")
    assert len(open_split(source, "train", 0)) == 6
    assert f"has train/, {name}/" in said(open_split(source, "val", 0))
    with pytest.raises(VitlabError, match=r"no test split.*available splits: train, val"):
        open_split(source, "test", 0)


def test_validation_is_a_seeded_stratified_part_of_train(folder):
    source = folder({"train/a": 30, "train/b": 10, "train/c": 2, "train/d": 1, "test/a": 2})
    train, val = open_split(source, "train", 0), open_split(source, "val", 0)
    assert Counter(val.labels) == {0: 3, 1: 1, 2: 1}
    assert val.root == train.root and len({*train.keys, *val.keys}) == len(train) + len(val) == 43
    assert open_split(source, "val", 0).keys == val.keys != open_split(source, "val", 1).keys


def test_nothing_is_held_out_at_fraction_zero(folder):
    source = folder(TRAIN, val_fraction=0)
    assert SplitReader(source, 0).available == ("train",) and len(open_split(source, "train", 0)) == 6
    with pytest.raises(VitlabError, match="val_fraction is 0"):
        open_split(source, "val", 0)


@pytest.mark.parametrize("split", ["val", "test"])
def test_one_split_opens_alone(folder, split):
    source = folder({f"wrapper/{split}/cat": 1, f"wrapper/{split}/dog": 1})
    assert SplitReader(source, 0).available == (split,)
    assert open_split(source, split, 0).labels == (0, 1)


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"cat": 2, "dog": 2}, ("cat", "dog")),
        ({"outer/inner/cat": 2, "outer/inner/dog": 2, "__MACOSX": 1}, ("cat", "dog")),
        ({"train/train/cat": 2, "train/train/dog": 2}, ("cat", "dog")),
        ({"bus": 2, "train": 2}, ("bus", "train")),
    ],
)
def test_classes_are_found(folder, counts, classes):
    assert open_split(folder(counts), "val", 0).classes == classes


@pytest.mark.parametrize("gap", [{}, {"test/b": 0}])
def test_a_missing_class_shifts_no_index(folder, gap):
    source = folder({"train/a": 2, "train/b": 2, "train/c": 2, "test/a": 1, "test/c": 1, **gap})
    test = open_split(source, "test", 0)
    assert test.labels == (0, 2) and "no images of 1 class (b)" in said(test)


def test_a_class_missing_from_train_shifts_no_index(folder):
    source = folder({"train/a": 1, "train/c": 1, "val/b": 1, "val/c": 1})
    assert [open_split(source, split, 0).labels for split in ("train", "val")] == [(0, 2), (1, 2)]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({**TRAIN, "test/fox": 1}, r"only in the test split \(fox\)"),
        ({**TRAIN, "val/Cat": 1}, "use one spelling"),
        ({**TRAIN, "val/cat": 1, "valid/cat": 1}, "both val/ and valid/"),
        ({"train": 2, "test": 2}, "no images sorted into class folders"),
        ({".": 5, "thumbnails": 2}, "no images sorted into class folders"),
        ({"cat": 0, "dog": 0}, "no images with the suffixes"),
        ({"cat": 1, "dog": 1}, "no class has two"),
    ],
)
def test_unclear_layouts_are_refused(folder, counts, message):
    with pytest.raises(VitlabError, match=message):
        open_split(folder(counts), "val", 0)


@pytest.mark.parametrize(
    ("counts", "note"),
    [
        ({**TRAIN, "test": 2}, "Left out 2 images without a label: test/0.png"),
        ({**TRAIN, "extra/cat": 2}, "Left out 2 images without a label: extra/cat/0.png"),
        ({**TRAIN, "train": 1}, "Left out 1 image without a label: train/0.png"),
        ({**TRAIN, "train/cat/kittens": 1}, "such as train/cat/kittens/, belong to that class"),
        (TRAIN, "Found 6 training images in 2 classes: cat 3, dog 3."),
    ],
)
def test_what_was_found_is_said(folder, counts, note):
    source = folder(counts)
    assert SplitReader(source, 0).available == ("train", "val")
    assert note in said(open_split(source, "train", 0))


def test_junk_is_counted_and_nothing_is_decoded(folder, tmp_path, monkeypatch):
    source = folder({"cat": 2, "dog": 2, ".ipynb_checkpoints": 1, "__MACOSX": 1}, val_fraction=0)
    for name in (".DS_Store", "cat/._a.jpg", "cat/Thumbs.db", "dog/notes.txt"):
        (tmp_path / "set" / name).write_text("junk")
    monkeypatch.delattr(Image, "open")
    images = open_split(source, "train", 0)
    assert images.labels == (0, 0, 1, 1) and "Ignored 5 " in said(images) and images.fingerprint


def test_unreadable_files_are_named_or_skipped(folder, tmp_path):
    strict = folder({"cat": 10, "dog": 10})
    train, val = open_split(strict, "train", 0), open_split(strict, "val", 0)
    train.path(0).write_bytes(b"")
    with pytest.raises(VitlabError, match=train.keys[0]):
        open_split(strict, "train", 0)[0]
    lenient = Source("folder", strict.root, skip_unreadable=True)
    kept = open_split(lenient, "train", 0)
    assert kept.keys == train.keys[1:] and "skipped 1 unreadable image" in said(kept)
    assert open_split(lenient, "val", 0).keys == val.keys


@pytest.mark.parametrize(("target", "message"), [("..", "link back"), ("gone", "leads nowhere")])
def test_bad_links_are_named(folder, tmp_path, target, message):
    source = folder(TRAIN)
    (tmp_path / "set/train/cat/link").symlink_to(target)
    with pytest.raises(VitlabError, match=message):
        open_split(source, "train", 0)


def test_the_fingerprint_follows_files_and_labels(folder, tmp_path):
    source = folder({"cat": 2, "dog": 2}, val_fraction=0)
    seen = [open_split(source, "train", 0).fingerprint for _ in range(2)]
    write_picture(tmp_path / "set/cat/0.png", (20, 20))
    seen.append(open_split(source, "train", 0).fingerprint)
    (tmp_path / "set/cat/1.png").rename(tmp_path / "set/dog/9.png")
    seen.append(open_split(source, "train", 0).fingerprint)
    assert seen[0] == seen[1] and len(set(seen)) == 3


def test_a_split_survives_pickling(folder):
    images = open_split(folder(TRAIN), "train", 0)
    copy = pickle.loads(pickle.dumps(images))
    assert list(copy) == list(images) and not copy.synthetic


@pytest.mark.parametrize(
    ("root", "message"), [(None, "needs a folder"), ("nowhere", "does not exist"), (__file__, "neither")]
)
def test_a_bad_root_is_named(root, message):
    with pytest.raises(VitlabError, match=f"dataset.root: .*{message}"):
        open_split(Source("folder", root), "train", 0)


def test_a_validation_split_without_a_training_class_is_refused(tmp_path):
    write_tree(tmp_path, {"train/cat": 2, "train/owl": 2, "val/pictures": 2})
    with pytest.raises(VitlabError, match=r"none of the validation split's classes \(pictures\)"):
        open_split(Source("folder", str(tmp_path)), "train", 0)
