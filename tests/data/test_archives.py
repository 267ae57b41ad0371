import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.data.pictures import write_picture, write_tree
from vitlab.data import archives
from vitlab.data.source import Source
from vitlab.data.splits import open_split
from vitlab.errors import VitlabError
from vitlab.storage.locations import cache_dir


def pack(tmp_path, kind):
    write_tree(tmp_path / "loose", {"pets/test/cat": 2, "pets/test/犬": 1})
    return Path(shutil.make_archive(str(tmp_path / "data" / "pets"), kind, tmp_path / "loose"))


def unpacked_folders():
    return [path for path in (cache_dir() / "archives").iterdir() if path.is_dir()]


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
def test_an_archive_under_vitlab_data_is_unpacked_once(tmp_path, monkeypatch, kind):
    archive = pack(tmp_path, kind)
    monkeypatch.setenv("VITLAB_DATA", str(archive.parent))
    images = open_split(Source("folder", archive.name), "test", 0)
    assert images.classes == ("cat", "犬") and len(list(images)) == 3
    monkeypatch.setattr(archives, "_extract", lambda *_: pytest.fail("unpacked again"))
    assert open_split(Source("folder", str(archive)), "test", 0).fingerprint == images.fingerprint
    assert list(archive.parent.iterdir()) == [archive]


def test_a_changed_archive_is_unpacked_afresh(tmp_path):
    source = Source("folder", str(pack(tmp_path, "tar")))
    assert len(open_split(source, "test", 0)) == 3
    write_picture(tmp_path / "loose/pets/test/cat/new.png")
    pack(tmp_path, "tar")
    assert len(open_split(source, "test", 0)) == 4


@pytest.mark.parametrize(("kind", "end"), [("gztar", -4), ("gztar", 900), ("zip", 900), ("tar", 0)])
def test_a_cut_archive_leaves_nothing(tmp_path, kind, end):
    archive = pack(tmp_path, kind)
    archive.write_bytes(archive.read_bytes()[:end])
    with pytest.raises(VitlabError, match=f"{archive.name}: cannot be unpacked"):
        archives.unpacked(archive)
    assert not unpacked_folders()


def test_a_tar_cut_between_members_is_not_taken_for_whole(tmp_path):
    archive = pack(tmp_path, "tar")
    with tarfile.open(archive) as tar:
        end = tar.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:end])
    with pytest.raises(VitlabError, match="truncated"):
        archives.unpacked(archive)


def test_members_stay_inside_the_destination(tmp_path):
    picture = write_picture(tmp_path / "a.png")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(picture, "../a.png")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as bundle:
        bundle.writestr("../a.png", picture.read_bytes())
    for name in ("a.tar", "a.zip"):
        with pytest.raises(VitlabError, match="outside the destination"):
            archives.unpacked(tmp_path / name)
    assert not unpacked_folders() and not list(cache_dir().rglob("a.png"))


def test_a_link_that_leads_outside_is_refused(tmp_path):
    (tmp_path / "link.png").symlink_to(write_picture(tmp_path / "a.png"))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(tmp_path / "link.png", "link.png")
    with pytest.raises(VitlabError, match="cannot be unpacked"):
        archives.unpacked(tmp_path / "a.tar")
    assert not unpacked_folders()


def test_a_python_without_the_filter_unpacks_no_tar(tmp_path, monkeypatch):
    archive = pack(tmp_path, "tar")
    monkeypatch.delattr(tarfile, "data_filter")
    with pytest.raises(VitlabError, match=r"needs Python 3\.11\.4"):
        archives.unpacked(archive)


def test_a_zip_keeps_names_with_two_dots_or_backslashes(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as bundle:
        bundle.writestr("cat\\a..png", b"x")
    assert (archives.unpacked(tmp_path / "a.zip") / "cat" / "a..png").read_bytes() == b"x"


def test_the_cifar_subset(data_file):
    source = Source("folder", str(data_file("cifar100-subset.tar.gz")))
    splits = [open_split(source, split, 0) for split in ("train", "val", "test")]
    assert [len(images) for images in splits] == [9000, 1000, 5000]
    assert all(len(images.classes) == 100 and images[0][0].size == (32, 32) for images in splits)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_an_unpacked_archive_that_lost_a_file_is_unpacked_again(tmp_path, damage):
    source = Source("folder", str(pack(tmp_path, "zip")))
    whole = open_split(source, "test", 0).identity
    (path,) = unpacked_folders()[0].glob("pets/test/犬/*")
    damage(path)
    assert open_split(source, "test", 0).identity == whole
