import hashlib
import json
import pickle
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from torchvision.datasets import CIFAR10, CIFAR100

from tests.data.pictures import said, write_picture, write_tree
from vitlab.data.imagenet import has_imagenet_classes, with_imagenet_labels
from vitlab.data.source import SPLITS, Source
from vitlab.data.splits import SplitReader, open_split
from vitlab.errors import UnavailableError, VitlabError
from vitlab.storage.locations import cache_dir

TENCH, TISSUE = "n01440764", "n15075141"  # ImageNet's first and last classes


def sizes(source):
    return [len(open_split(source, split, 0)) for split in SPLITS]


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def write_cifar(root, dataset, monkeypatch):
    """Miniature batches of red pictures, with their checksums in place of the official ones."""
    folder = root / dataset.base_folder
    folder.mkdir(parents=True)

    def dump(name, value):
        (folder / name).write_bytes(pickle.dumps(value))
        return md5(folder / name)

    pixels = np.tile(np.repeat(np.uint8([255, 0, 0]), 1024), (20, 1))
    batch = {"data": pixels, "labels" if dataset is CIFAR10 else "fine_labels": [0, 1] * 10}
    for files in ("train_list", "test_list"):
        monkeypatch.setattr(dataset, files, [(n, dump(n, batch)) for n, _ in getattr(dataset, files)])
    monkeypatch.setitem(dataset.meta, "md5", dump(dataset.meta["filename"], {dataset.meta["key"]: "ab"}))
    return folder


@pytest.mark.parametrize(
    ("name", "dataset", "expected"), [("cifar10", CIFAR10, [90, 10, 20]), ("cifar100", CIFAR100, [18, 2, 20])]
)
def test_cifar(tmp_path, monkeypatch, name, dataset, expected):
    folder = write_cifar(tmp_path, dataset, monkeypatch)
    monkeypatch.setenv("VITLAB_DATA", str(tmp_path))
    assert sizes(Source(name)) == sizes(Source(name, str(folder))) == expected
    images = pickle.loads(pickle.dumps(open_split(Source(name), "test", 0)))
    assert images[1][0].getpixel((3, 3)) == (255, 0, 0) and images[1][1] == 1 and images.fingerprint
    (folder / dataset.test_list[0][0]).write_bytes(b"other")
    with pytest.raises(VitlabError, match="not the published one"):
        open_split(Source(name), "test", 0)


def test_a_download_is_whole_or_absent(tmp_path, monkeypatch):
    write_cifar(tmp_path / "loose", CIFAR10, monkeypatch)
    shutil.make_archive(str(tmp_path / "cifar"), "gztar", tmp_path / "loose")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/cifar.tar.gz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("VITLAB_DOWNLOAD", "1")
        try:
            with pytest.raises(UnavailableError, match="download failed"):  # the checksum is not this file's
                open_split(Source("cifar10"), "test", 0)
            folder = cache_dir() / "datasets/cifar10" / CIFAR10.base_folder
            assert not folder.exists()
            monkeypatch.setattr(CIFAR10, "tgz_md5", md5(tmp_path / "cifar.tar.gz"))
            assert len(open_split(Source("cifar10"), "test", 0)) == 20
            (folder / "test_batch").write_bytes(b"damaged")
            with pytest.raises(VitlabError, match=f"{folder}: .* remove the folder"):
                open_split(Source("cifar10"), "test", 0)
            shutil.rmtree(folder)
            assert len(open_split(Source("cifar10"), "test", 0)) == 20
        finally:
            server.shutdown()
    monkeypatch.setenv("VITLAB_DOWNLOAD", "0")
    assert sizes(Source("cifar10")) == [90, 10, 20]


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "flowers", "imagenet", "imagenet_c", "chaoyang"])
def test_absent_or_other_data_is_named(tmp_path, name):
    with pytest.raises(UnavailableError, match=f"dataset.root: {name} is not at .*set dataset.root"):
        open_split(Source(name), "test", 0)
    with pytest.raises(VitlabError, match=tmp_path.name):
        open_split(Source(name, write_tree(tmp_path, {"cat": 1, "dog": 1})), "test", 0)


def test_flowers(tmp_path, data_file):
    folder = tmp_path / "flowers-102"
    write_picture(folder / "jpg/image_00001.jpg")
    for file in data_file("flowers102-labels").iterdir():
        shutil.copyfile(file, folder / file.name)
    assert sizes(Source("flowers", str(tmp_path))) == [1836, 204, 6149]
    assert len(open_split(Source("flowers", str(tmp_path), val_fraction=0), "train", 0)) == 2040
    test = open_split(Source("flowers", str(tmp_path)), "test", 0)
    assert test.classes[test[test.keys.index("image_00001.jpg")][1]] == "passion flower"


def test_imagenet_tests_on_val_and_validates_on_train(tmp_path, monkeypatch):
    write_tree(tmp_path / "imagenet", {f"train/{TENCH}": 4, f"train/{TISSUE}": 4, f"val/{TISSUE}": 3})
    monkeypatch.setenv("VITLAB_DATA", str(tmp_path))
    assert sizes(Source("imagenet")) == [6, 2, 3]
    assert open_split(Source("imagenet"), "val", 0).labels == (0, 999)


@pytest.mark.parametrize(("counts", "message"), [({"val": 2}, "sort its"), ({"val/cat": 2}, r"\(cat\)")])
def test_imagenet_needs_wordnet_folders(tmp_path, counts, message):
    with pytest.raises(VitlabError, match=message):
        open_split(Source("imagenet", write_tree(tmp_path, counts)), "test", 0)


def test_the_imagenet_sample_has_the_same_labels_either_way(data_file):
    root = str(data_file("imagenet-sample.tar.gz"))
    assert SplitReader(Source("imagenet", root), 0).available == ("test",)
    plain = open_split(Source("folder", root), "val", 0)
    assert (len(plain), len(plain.classes)) == (200, 183)
    assert with_imagenet_labels(plain).labels == open_split(Source("imagenet", root), "test", 0).labels


def test_wordnet_ids_map_to_imagenet_indices(tmp_path):
    source = Source("folder", write_tree(tmp_path, {f"val/{TENCH}": 1, f"val/{TISSUE}": 1}))
    images = open_split(source, "val", 0)
    mapped = with_imagenet_labels(with_imagenet_labels(images))
    assert has_imagenet_classes(images) and (images.labels, mapped.labels) == ((0, 1), (0, 999))
    assert mapped[1][1] == 999 and mapped.fingerprint != images.fingerprint
    write_tree(tmp_path, {"val/cat": 1})
    assert not has_imagenet_classes(open_split(source, "val", 0))
    with pytest.raises(VitlabError, match=r"\(cat\)"):
        with_imagenet_labels(open_split(source, "val", 0))


def test_imagenet_c(tmp_path):
    source = partial(Source, "imagenet_c", write_tree(tmp_path, {f"fog/2/{TISSUE}": 2}))
    images = open_split(source(corruption="fog", severity=2), "test", 0)
    assert images.labels == (999, 999) and images.cropped
    for fields, split, message in [
        ({"corruption": "snow", "severity": 2}, "test", "valid choices: fog"),
        ({"corruption": "fog", "severity": 1}, "test", "valid choices: 2"),
        ({"corruption": "fog", "severity": 2}, "train", "test images only"),
    ]:
        with pytest.raises(VitlabError, match=message):
            open_split(source(**fields), split, 0)


def test_chaoyang(tmp_path):
    for split, count in (("train", 8), ("test", 3)):
        rows = [{"label": number % 4, "name": f"{split}/{number}.JPG"} for number in range(count)]
        for row in rows:
            write_picture(tmp_path / row["name"])
        (tmp_path / f"{split}.json").write_text(json.dumps(rows), encoding="utf-8-sig")
    source = Source("chaoyang", str(tmp_path))
    test = open_split(source, "test", 0)
    assert sizes(source) == [4, 4, 3] and [label for _, label in test] == [0, 1, 2]
    assert "no images of adenoma" in said(test)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not valid JSON"),
        ("{}", "must be a list"),
        ('[{"name": "a.JPG"}]', "entry 1: must look like"),
        ('[{"label": 4, "name": "a.JPG"}]', "valid choices: 0, 1, 2, 3"),
        ('[{"label": 0, "name": "../a.JPG"}]', "relative path inside"),
        ('[{"label": 0, "name": "a.JPG"}, {"label": 1, "name": "a.JPG"}]', "entry 2: .* both label"),
    ],
)
def test_a_bad_chaoyang_list_is_named(tmp_path, text, message):
    (tmp_path / "test.json").write_text(text)
    with pytest.raises(VitlabError, match=f"test.json: .*{message}"):
        open_split(Source("chaoyang", str(tmp_path)), "test", 0)
